#pragma once

#include <nd/export.hpp>

// A process that an MPI launcher started is one of several ranks. Any other is rank 0 of 1, and
// loads no MPI library.
//
// Under a launcher, the first of these calls loads nd's MPI plug-in, or throws `Error` with the
// reason. It starts MPI unless the program has. An exit with a status other than 0 then ends all
// ranks.

namespace nd::train {

ND_API int rank();
ND_API int worldSize();

}  // namespace nd::train
