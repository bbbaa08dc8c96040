#pragma once

// Tensor with the definitions of all its members.

#include "gradus/autograd/assignment.hpp"
#include "gradus/autograd/backward.hpp"
#include "gradus/autograd/hooks.hpp"
#include "gradus/autograd/members.hpp"
#include "gradus/autograd/record_list.hpp"
#include "gradus/autograd/views.hpp"
