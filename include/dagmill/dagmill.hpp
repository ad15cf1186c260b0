#pragma once

// The whole public API.

#include "dagmill/builder.hpp"
#include "dagmill/draw.hpp"
#include "dagmill/errors.hpp"
#include "dagmill/evaluator.hpp"
#include "dagmill/generate.hpp"
#include "dagmill/inspect.hpp"
#include "dagmill/io.hpp"
#include "dagmill/layers.hpp"
#include "dagmill/limits.hpp"
#include "dagmill/neat.hpp"
#include "dagmill/population.hpp"
#include "dagmill/printable.hpp"
#include "dagmill/reference.hpp"
#include "dagmill/rows.hpp"
#include "dagmill/sparse.hpp"
#include "dagmill/training.hpp"
#include "dagmill/verify.hpp"
