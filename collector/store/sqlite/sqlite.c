/* The embedded back end: one SQLite file in the data folder. tiles.h has its central rule. */
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/vault.h"

static void sqlite_close(void *self)
{
	Vault *vault = self;

	g_clear_pointer(&vault->shelf, shelf_free);
	g_clear_pointer(&vault->database, database_close);
	shares_free(vault->shares);
	convoy_free(vault->convoy);
	g_mutex_clear(&vault->lock);
	g_free(vault);
}

static void *sqlite_open(const struct store_options *options, GError **error)
{
	Vault *vault = g_new0(Vault, 1);
	Link *link;

	g_mutex_init(&vault->lock);
	vault->options = options;
	vault->shares = shares_new(options->max_bytes);
	vault->convoy = convoy_new(put_commit, vault);
	vault->database = database_open(options->data_dir, options->max_bytes, error);
	link = vault->database ? database_read(vault->database, error) : NULL;
	if (link) {
		expiry_load_horizons(link, &vault->horizons);
		vault->shelf = shelf_open(link, options, error);
		database_end_read(vault->database, link);
	}
	if (!vault->shelf)
		g_clear_pointer(&vault, sqlite_close);
	return vault;
}

static bool sqlite_horizons(void *vault, struct horizons *horizons, GError **error)
{
	*horizons = vault_horizons(vault);
	return true;
}

static bool sqlite_status(void *self, struct store_status *status, GError **error)
{
	Vault *vault = self;
	struct horizons horizons = vault_horizons(vault);
	Link *link = database_read(vault->database, error);
	struct space space;
	bool done;

	if (!link)
		return false;
	space = database_space(vault->database, link);
	status->bytes = space.used_bytes + space.free_bytes + space.log_bytes;
	status->used_bytes = space.used_bytes;
	status->raw_bytes = schema_total(link, "raw_bytes");
	status->backlog = schema_total(link, "backlog");
	status->oldest_ns = link_integer(
		link, "SELECT max(min(first_start), ?1) FROM dictionaries WHERE last_start >= ?1",
		VALUES(INTEGER(horizons_oldest(&horizons))), 0);
	status->oldest_raw_ns = link_integer(link, "SELECT min(start) FROM raw WHERE start >= ?",
					     VALUES(INTEGER(horizons.raw_ns)), 0);
	done = link_check(link, error);
	database_end_read(vault->database, link);
	return done;
}

static bool sqlite_maintain(void *vault, const struct store_clock *clock, bool *more,
			    GError **error)
{
	/* Expiry first: on a full disk it is what lets folding go on. */
	return expiry_step(vault, clock, more, error) &&
	       fold_step(vault, clock->now_ns, more, error);
}

const struct store_backend sqlite_backend = {
	.name = "sqlite",
	.open = sqlite_open,
	.close = sqlite_close,
	.horizons = sqlite_horizons,
	.put = put_items,
	.facts = lookup_facts,
	.series_facts = lookup_series_facts,
	.stacks = sum_stacks,
	.batches = lookup_batches,
	.spans = lookup_spans,
	.put_documents = documents_put,
	.documents = documents_list,
	.status = sqlite_status,
	.maintain = sqlite_maintain,
	.rewind = expiry_rewind,
};
