/* Config files: `key = value` lines, [sections], and comments after # or ;. */
#pragma once

#include "tally/base/units.h"

#define CONFIG_MAX_BYTES (256 * KIB)

/* The key comes in lower case with dashes, and the value without quotes around it. */
typedef bool (*config_key_fn)(void *context, const char *section, const char *key,
			      const char *value, GError **error);

/* An error starts with "name:line: ". A section that is empty or repeated is one. */
bool config_parse(const char *name, GBytes *bytes, config_key_fn each, void *context,
		  GError **error);
bool config_read(const char *path, config_key_fn each, void *context, GError **error);
