#pragma once

// gradus.hpp, and the families of ops and layers that a GPT does not need.

#include "gradus/gradus.hpp"
#include "gradus/nn/conv.hpp"
#include "gradus/nn/group_norm.hpp"
#include "gradus/ops/einsum.hpp"
#include "gradus/ops/indexing.hpp"
#include "gradus/ops/more/interpolate.hpp"
#include "gradus/ops/more/label_smoothing.hpp"
#include "gradus/ops/more/multinomial.hpp"
#include "gradus/ops/rearrange.hpp"
#include "gradus/ops/scan.hpp"
