/*
 * Each agent's share of the file, so that one that takes far more than the others gives way first.
 * The shares are estimates, made afresh whenever a sixteenth of the store has changed.
 * The maintenance thread only, but for shares_count_batch().
 */
#pragma once

#include "collector/store/losses.h"
#include "collector/store/sqlite/database.h"
#include "collector/store/sqlite/dictionaries.h"

typedef struct Shares Shares;

Shares *shares_new(uint64_t max_bytes);
void shares_free(Shares *shares);

/* Call it outside a write, at each step, with the store's size. It measures only if `wanted`. */
bool shares_update(Shares *shares, Database *database, uint64_t used_bytes, bool wanted,
		   int64_t now_ns, GError **error);

/*
 * Counts a batch that is about to be stored, and says whether its agent has lately sent far more
 * than its share. Any thread. `agent` is an ID in hex.
 */
bool shares_count_batch(Shares *shares, const char *agent, size_t bytes, int64_t start_ns,
			int64_t now_ns);

enum shares_scope {
	SHARES_EXCESS_RAW, /* only the raw batches of an agent that takes far more than its share */
	SHARES_EXCESS,	   /* its history too */
	SHARES_LARGEST,	   /* the same of the largest agent, whatever its share */
};

/* Deletes some of one agent's oldest data, and records the loss. False if there is none to take. */
bool shares_evict(Shares *shares, Connection *connection, Dictionaries *dictionaries,
		  enum shares_scope scope);

/* The stored loss of an agent, or of LOSS_OF_ALL. */
struct loss shares_read_loss(Connection *connection, const char *agent);
void shares_write_loss(Connection *connection, const char *agent, const struct loss *loss);
