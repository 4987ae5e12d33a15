/* A foreign profile taken the whole way: read, packed, decoded and merged. */
#pragma once

#include "tally/profile/profile.h"

/* NULL if the reader refuses it. Aborts if the reader makes a batch that is not valid. */
TallyProfile *reimport(const char *format, const void *data, size_t size, GError **error);
/* Aborts unless what the reader takes can be written in every format, and read back. */
void reimport_exercise(const char *format, const void *data, size_t size);
