#include "collector/store/clickhouse/backend.h"

#include "collector/store/backend.h"
#include "collector/store/clickhouse/check.h"
#include "collector/store/clickhouse/compact.h"
#include "collector/store/clickhouse/compactors.h"
#include "collector/store/clickhouse/deletion.h"
#include "collector/store/clickhouse/documents.h"
#include "collector/store/clickhouse/expire.h"
#include "collector/store/clickhouse/facts.h"
#include "collector/store/clickhouse/load.h"
#include "collector/store/clickhouse/marks.h"
#include "collector/store/clickhouse/put.h"
#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/receipts.h"
#include "collector/store/clickhouse/repair.h"
#include "collector/store/clickhouse/rollups.h"
#include "collector/store/clickhouse/spans.h"
#include "collector/store/clickhouse/stacks.h"

void ch_disconnect(void *backend)
{
	ClickHouse *self = backend;

	ch_compactors_leave(self);
	group_commit_free(self->puts);
	group_commit_free(self->document_puts);
	ch_dictionary_writer_free(self->names);
	ch_horizons_free(self->horizons);
	ch_client_free(self->client);
	g_free(self);
}

static ClickHouse *connect_to(const struct store_options *options, bool may_create, GError **error)
{
	ChClient *client = ch_client_new(options, error);
	if (!client)
		return NULL;

	ClickHouse *self = g_new0(ClickHouse, 1);
	self->options = options;
	self->client = client;
	self->horizons = ch_horizons_new(client, options->clickhouse_cluster);
	self->names = ch_dictionary_writer_new(client);
	self->puts = group_commit_new(ch_put_commit, self);
	self->document_puts = group_commit_new(ch_documents_commit, self);
	if (!ch_schema_open(&self->schema, client, options->clickhouse_cluster, may_create, error))
		g_clear_pointer(&self, ch_disconnect);
	return self;
}

ClickHouse *ch_connect(const struct store_options *options, GError **error)
{
	return connect_to(options, true, error);
}

ClickHouse *ch_connect_existing(const struct store_options *options, GError **error)
{
	return connect_to(options, false, error);
}

static bool check_not_loading(ClickHouse *self, GError **error)
{
	struct load_progress progress;

	if (!ch_load_progress(self, &progress, error))
		return false;
	return progress.pieces >= LOAD_COMPLETE ||
	       (!progress.fingerprint && self->schema.versions.first == CH_SCHEMA_VERSION) ||
	       tally_fail(error, TALLY_ERROR_CONFLICT,
			  "the migration into the database %s is unfinished\n"
			  "  let it finish, or run it again with --migrate to resume it",
			  ch_client_database(self->client));
}

static void *open_clickhouse(const struct store_options *options, GError **error)
{
	ClickHouse *self = ch_connect(options, error);

	if (self && (!check_not_loading(self, error) ||
		     !ch_receipts_have_ranges(self->client, &self->has_receipt_ranges, error)))
		g_clear_pointer(&self, ch_disconnect);
	return self;
}

static bool get_horizons(void *backend, struct horizons *horizons, GError **error)
{
	struct ch_horizons shared;

	if (!ch_horizons_get(((ClickHouse *)backend)->horizons, &shared, error))
		return false;
	*horizons = shared.current;
	return true;
}

/* The start of the oldest window from `horizon_ns` on, as near as the spans tell; 0 for none. */
static bool find_oldest(ClickHouse *self, int64_t horizon_ns, int64_t *oldest_ns, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT count(), min(first_start) FROM spans_v2 WHERE " CH_READABLE
			      " AND last_start >= %" PRId64,
			      horizon_ns);

	if (!ch_select_run(select, self->client, NULL, error))
		return false;

	uint64_t count = cursor_u64(&select->rows);
	int64_t first_ns = cursor_u64(&select->rows);
	*oldest_ns = count ? MAX(first_ns, horizon_ns) : 0;
	return true;
}

static bool get_status(void *backend, struct store_status *status, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT sum(n) FROM (SELECT sum(pending) AS n FROM marks_v2 WHERE "
			      "tier = 1 AND " CH_READABLE " "
			      "GROUP BY bucket, source, token HAVING n > 0)");
	struct horizons horizons;

	if (!get_horizons(self, &horizons, error) ||
	    !ch_schema_bytes(&self->schema, &status->bytes, &status->raw_bytes, error) ||
	    !find_oldest(self, horizons_oldest(&horizons), &status->oldest_ns, error) ||
	    !find_oldest(self, horizons.raw_ns, &status->oldest_raw_ns, error) ||
	    !ch_select_run(select, self->client, NULL, error))
		return ch_push_back(error);
	status->backlog = cursor_u64(&select->rows);
	return true;
}

static bool maintain(void *self, const struct store_clock *clock, bool *more, GError **error)
{
	return ch_expire(self, clock, error) && ch_compactors_sign(self, error) &&
	       ch_compact(self, clock->now_ns, more, error) && ch_marks_restore(self, error);
}

const struct store_backend clickhouse_backend = {
	.name = "clickhouse",
	.open = open_clickhouse,
	.close = ch_disconnect,
	.horizons = get_horizons,
	.put = ch_put,
	.facts = ch_facts,
	.series_facts = ch_series_facts,
	.stacks = ch_stacks,
	.batches = ch_batches,
	.spans = ch_spans,
	.put_documents = ch_put_documents,
	.documents = ch_documents,
	.put_rollups = ch_put_rollups,
	.rollups = ch_rollups,
	.status = get_status,
	.repairs = ch_repairs,
	.repair = ch_repair,
	.check = ch_check,
	.maintain = maintain,
	.rewind = ch_rewind,
	.erase = ch_erase,
	.purge = ch_purge,
	.is_shared = true,
};
