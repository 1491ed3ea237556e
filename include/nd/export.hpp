#pragma once

/// Marks a name that the shared libraries export. Everything else is hidden.
#define ND_API [[gnu::visibility("default")]]
