# Writes the functions of the PTX file IN to OUT, as a C++ string. They are no longer visible, so
# the driver compiles only those that are called.
file(READ "${IN}" text)
string(REGEX REPLACE "^.*\\.address_size 64" "" text "${text}")
string(REPLACE ".visible " "" text "${text}")
file(WRITE "${OUT}" "R\"ptx(${text})ptx\"\n")
