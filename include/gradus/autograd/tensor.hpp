#pragma once

// Tensor with the definitions of all its members. Its interface is in tensor_class.hpp.

#include "gradus/autograd/assignment.hpp"
#include "gradus/autograd/backward.hpp"
#include "gradus/autograd/data.hpp"
#include "gradus/autograd/gradient.hpp"
#include "gradus/autograd/record.hpp"
#include "gradus/autograd/tensor_class.hpp"
#include "gradus/autograd/views.hpp"
