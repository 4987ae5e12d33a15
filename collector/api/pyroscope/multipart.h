/* Reads multipart/form-data. */
#pragma once

#include "tally/base/error.h"

bool multipart_is_type(const char *content_type);
/* A table from each part's name to its GBytes, which share the body. A name may come only once. */
GHashTable *multipart_parse(const char *content_type, GBytes *body, GError **error);
