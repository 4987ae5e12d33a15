#include "collector/store/sqlite/rollups.h"

#include "collector/store/sqlite/state.h"

bool rollups_put(void *self, unsigned tier, int64_t start_ns, GBytes *const *slots, size_t n_slots,
		 GError **error)
{
	SqliteStore *store = self;
	Connection *connection = database_write(store->database);

	connection_run(connection, "DELETE FROM rollups WHERE tier = ? AND start = ?",
		       VALUES(INTEGER(tier), INTEGER(start_ns)));
	for (size_t slot = 0; slot < n_slots; slot++)
		connection_run(connection, "INSERT INTO rollups VALUES (?, ?, ?, ?)",
			       VALUES(INTEGER(tier), INTEGER(start_ns), INTEGER(slot),
				      BLOB(g_bytes_get_data(slots[slot], NULL),
					   g_bytes_get_size(slots[slot]))));
	if (n_slots && !expiry_check_room(store, connection, error)) {
		database_roll_back(store->database);
		return false;
	}
	return database_commit(store->database, error);
}

static bool give_range(Connection *connection, const struct store_rollup_range *range,
		       store_rollup_fn each, void *context, GError **error)
{
	g_autoptr(Rows) rows = connection_select(
		connection,
		"SELECT start, body FROM rollups WHERE tier = ? AND start >= ? AND start < ?"
		" AND slot = ?",
		VALUES(INTEGER(range->tier), INTEGER(range->from_ns), INTEGER(range->to_ns),
		       INTEGER(range->slot)));

	while (connection_next(connection, rows)) {
		struct cursor body = rows_blob(rows, 1);
		struct store_rollup rollup = { range->tier, rows_integer(rows, 0), range->slot,
					       body.at, body.left };

		if (body.left && !each(context, &rollup, error))
			return false;
	}
	/* A rollup that is not given is read around. */
	return connection_forget_damage(connection) || connection_check(connection, error);
}

bool rollups_list(void *self, const struct store_query *query,
		  const struct store_rollup_range *ranges, size_t n_ranges, store_rollup_fn each,
		  void *context, GError **error)
{
	SqliteStore *store = self;
	Connection *connection = database_read(store->database, error);
	bool done = true;

	if (!connection)
		return false;
	for (size_t i = 0; done && i < n_ranges; i++) {
		database_step_aside(store->database, connection);
		done = store_query_check(query, 0, error) &&
		       give_range(connection, &ranges[i], each, context, error);
	}
	database_end_read(store->database, connection);
	return done;
}
