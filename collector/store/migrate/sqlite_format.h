/* How one format of the SQLite store encodes its sources and dictionaries. */
#pragma once

#include "collector/store/load.h"
#include "collector/store/sqlite/connection.h"

/* A dictionary, whose indexes are the numbers in its blocks. */
struct sqlite_dictionary {
	const struct tally_function *functions;
	const struct series *series;
	const struct tally_tree_node *nodes;
	size_t n_series, n_nodes;
	void *owner;
};

/* Each function that fails sets the connection's failure. */
struct sqlite_format {
	struct load_source *(*read_source)(Connection *connection, int64_t id,
					   struct cursor identity, struct cursor span);
	void (*free_source)(void *source);
	/* The first column of `chunks` has their bodies, in order. */
	struct sqlite_dictionary (*read_dictionary)(Connection *connection, Rows *chunks);
	void (*free_dictionary)(void *owner);
	/* NULL if the format has none. */
	SeriesFacts *(*read_series_facts)(Connection *connection, int64_t block);
	/* SQL that shows its tables under the names that they have today, or NULL. */
	const char *views;
};

extern const struct sqlite_format sqlite_format_v1, sqlite_format_v2;
