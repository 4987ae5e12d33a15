/*
 * Bounds the values that one label has in a window. The first `limit` values are taken as they
 * come. A further one must earn its place with a number of samples, which doubles as the room runs
 * out, so a busy value loses only its first few samples however many idle ones came before it.
 * There are never more than twice `limit`.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Set `limit`, and leave the rest zero. */
struct value_limit {
	unsigned limit;
	GHashTable *taken;  /* hashes of values */
	uint16_t *refusals; /* samples, by the hash of their value */
};

/* Whether a sample may have this value. Ask again for each sample whose value was refused. */
bool value_limit_takes(struct value_limit *limit, const char *value);
/* Forgets all values, and frees its memory. */
void value_limit_reset(struct value_limit *limit);
