/* How one format of the SQLite store encodes its sources and dictionaries. */
#pragma once

#include "collector/store/load.h"
#include "collector/store/sqlite/link.h"

/* A dictionary, whose indexes are the numbers in its tiles. */
struct sqlite_dictionary {
	const struct tally_function *functions;
	const struct series *series;
	const struct tally_tree_node *nodes;
	size_t n_series, n_nodes;
	void *owner;
};

/* Each function that fails sets the link's failure. */
struct sqlite_format {
	struct load_source *(*read_source)(Link *link, int64_t id, struct cursor identity,
					   struct cursor span);
	void (*free_source)(void *source);
	/* The first column of `chunks` has their bodies, in order. */
	struct sqlite_dictionary (*read_dictionary)(Link *link, Rows *chunks);
	void (*free_dictionary)(void *owner);
	/* NULL if the format has none. */
	SeriesFacts *(*read_series_facts)(Link *link, int64_t tile);
};

extern const struct sqlite_format sqlite_format_v1, sqlite_format_v2;
