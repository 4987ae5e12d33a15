/*
 * The facts of many label sets, by event. Each row is held packed, since a batch can have thousands
 * and most of their facts are 0.
 *
 * A row's key stands for a series, of which only the label set matters here. What the key is, an
 * index or a hash, is up to the user. Rows with the same event and key add.
 */
#pragma once

#include "tally/base/cursor.h"
#include "tally/wire/facts.h"

typedef struct SeriesFacts SeriesFacts;

SeriesFacts *series_facts_new(void);
void series_facts_free(SeriesFacts *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SeriesFacts, series_facts_free)

void series_facts_add(SeriesFacts *table, const char *event, uint64_t key,
		      const struct tally_facts *facts);
/* Adds the rows of a packed table that are about `event`, or all if that is NULL. */
bool series_facts_add_packed(SeriesFacts *table, struct cursor packed, const char *event,
			     GError **error);
/* A copy in which each key K has become `keys[K]`. */
SeriesFacts *series_facts_rekeyed(const SeriesFacts *table, const uint64_t *keys);

/* About how much memory it holds. */
size_t series_facts_bytes(const SeriesFacts *table);

/*
 * Appends the rows of `event`, or all if that is NULL, in a stored format. No rows take no bytes.
 */
void series_facts_pack(SeriesFacts *table, const char *event, int zstd_level, GString *out);

/* Calls `each` once for each event and key, until it fails. */
typedef bool (*series_facts_fn)(void *context, const char *event, uint64_t key,
				const struct tally_facts *facts, GError **error);
bool series_facts_each(SeriesFacts *table, series_facts_fn each, void *context, GError **error);
