#pragma once

// Checking and diagnosing gradients. gradus.hpp leaves this out, so that other programs need not compile it.
#include "gradus/check/anomaly.hpp"
#include "gradus/check/compare.hpp"
#include "gradus/check/composed_loss.hpp"
#include "gradus/check/diagnose.hpp"
#include "gradus/check/gradcheck.hpp"
#include "gradus/check/graph.hpp"
#include "gradus/check/register_op.hpp"
