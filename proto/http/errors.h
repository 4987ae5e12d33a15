/* How each cause of an error reads in an HTTP reply. */
#pragma once

#include "tally/base/error.h"

unsigned error_status(const GError *error);
/* The `code` of the reply's JSON. */
const char *error_code(const GError *error);
