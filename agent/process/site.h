/*
 * All that is known of one address in one file: its rule, its function and its name. The cache has
 * a fixed size, and a sample whose sites are in it reads no file. One thread.
 */
#pragma once

#include "agent/process/image.h"

typedef struct Sites Sites;

enum site_call { SITE_CALL_UNKNOWN, SITE_AFTER_CALL, SITE_NOT_AFTER_CALL };

struct site {
	uint64_t key; /* never 0, and its top two bits are clear */
	uint64_t address;
	uint32_t into_function;
	uint32_t name;
	struct rule rule;
	uint8_t call;
};

Sites *sites_new(Images *images);
void sites_free(Sites *sites);

/* What the site's key would be. `point` is an address of the process, in a mapping with a file. */
uint64_t site_key(const struct mapping *mapping, struct code_point point);
/* Borrowed until the next call. NULL if the file cannot be read. */
struct site *sites_get(Sites *sites, const struct mapping *mapping, uint32_t pid,
		       struct code_point point);
/* "" if it has none. */
const char *sites_name(const Sites *sites, const struct site *site);
