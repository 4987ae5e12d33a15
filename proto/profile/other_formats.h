/* Profiles that Tally does not read, and how to convert each. */
#pragma once

#include "tally/base/error.h"

/* Fails, with the format's name and the remedy, if the file is one of them. */
bool other_formats_check(const char *data, size_t size, GError **error);
