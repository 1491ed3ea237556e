#pragma once

/// Inlines all that a function calls. Under a sanitizer it does nothing, since the checks would
/// make the function so large that the compiler stalls.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define ND_FLATTEN
#else
#define ND_FLATTEN [[gnu::flatten]]
#endif
