/* Reads all of a store, and names what cannot be decoded or refers to something that is missing. */
#pragma once

#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/dictionary.h"

/* What is wrong. Each is called for one row, which it must not change. */
struct verifier {
	void *context;
	void (*source)(void *context, uint64_t id);
	void (*dictionary)(void *context, int64_t id); /* may be NULL */
	void (*block)(void *context, struct block_key key, int64_t id);
	void (*raw)(void *context, uint64_t source, int64_t start_ns, int64_t id);
	bool trusts_raw; /* decodes no raw batch, which is most of the work, and names empty ones */
};

/*
 * A block counts as damaged if its source is, or the part of its dictionary that it needs. Damage
 * that ends the reading of a table is left as the connection's failure.
 */
void verify_rows(Connection *connection, const struct verifier *verifier);
