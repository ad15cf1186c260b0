dagmill_add_part(train frozen.cpp initial_checkpoint.cpp trainer.cpp)
