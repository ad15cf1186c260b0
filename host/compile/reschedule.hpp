#pragma once

#include "host/compile/levelize.hpp"
#include "host/compile/program.hpp"

namespace dagmill {

/// The same nodes, with the same bits and the same parameters, in the waves that `goal` asks for
/// and with all their weights packed. `program` has no ops of gradients.
Program reschedule(const Program& program, ScheduleGoal goal);

}  // namespace dagmill
