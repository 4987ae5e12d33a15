#pragma once

#include "agent/files/file.h"

/* Opens what the test's own descriptor refers to, as if it were somebody else's. */
File *file_of_descriptor(int fd);
