#include "collector/store/clickhouse/migration.h"

#include <xxhash.h>

#include "collector/store/clickhouse/backend.h"
#include "collector/store/clickhouse/documents.h"
#include "collector/store/clickhouse/legacy.h"
#include "collector/store/clickhouse/receipts.h"
#include "collector/store/clickhouse/spans.h"
#include "collector/store/clickhouse/transfer.h"
#include "collector/store/sqlite/database.h"
#include "collector/store/sqlite/export.h"

/* A piece is held in memory whole: this many agents, over this long a time for each tier. */
#define PIECE_AGENTS 8
static const int64_t piece_ns[TOP_TIER] = { CH_HOUR_NS / 6, CH_HOUR_NS, 3 * CH_HOUR_NS,
					    6 * CH_HOUR_NS };

#define REPORT_EVERY_NS (2 * NS_PER_S)
#define DOCUMENT_INSERT_BYTES (8 * MIB)

typedef struct {
	ClickHouse *target;
	void *vault;
	Export *export;
	struct horizons horizons;
	GString *spans;
	GPtrArray *selectors;
	GArray *pieces;
	GArray *documents; /* yet to be written, owning their keys and bodies */
	size_t document_bytes;
} Migration;

static void migration_clear(Migration *migration)
{
	g_clear_pointer(&migration->target, ch_disconnect);
	g_clear_pointer(&migration->vault, sqlite_backend.close);
	g_clear_pointer(&migration->export, export_free);
	g_string_free(migration->spans, true);
	g_ptr_array_unref(migration->selectors);
	g_array_unref(migration->pieces);
	g_array_unref(migration->documents);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Migration, migration_clear)

/* Some agents, and the times between which their windows start. */
struct party {
	GString *selector;
	unsigned n_agents;
	int64_t first_ns, last_ns;
};

static void add_pieces(Migration *migration, struct party *party)
{
	const int64_t *since = migration->horizons.tier_ns;
	TallySelector *agents = tally_selector_parse(party->selector->str, NULL);

	g_ptr_array_add(migration->selectors, agents);
	for (unsigned tier = TOP_TIER; tier--;) {
		int64_t end_ns = tier ? since[tier - 1] : INT64_MAX;
		int64_t ns = MAX(since[tier], align_down(party->first_ns, piece_ns[tier]));

		while (ns < end_ns && ns <= party->last_ns) {
			struct ch_piece piece = { agents, tier, ns,
						  MIN(align_up(ns + 1, piece_ns[tier]), end_ns),
						  migration->horizons.raw_ns };

			g_array_append_val(migration->pieces, piece);
			ns = piece.to_ns;
		}
	}
	party->n_agents = 0;
}

static void join_party(Migration *migration, struct party *party, const ChLife *life)
{
	if (!g_str_has_suffix(party->selector->str, life->source->agent)) {
		if (party->n_agents == PIECE_AGENTS)
			add_pieces(migration, party);
		if (!party->n_agents++) {
			*party = (struct party){ party->selector, 1, INT64_MAX, 0 };
			g_string_assign(party->selector, "agent=~");
		} else {
			g_string_append_c(party->selector, '|');
		}
		g_string_append(party->selector, life->source->agent);
	}
	party->first_ns = MIN(party->first_ns, life->span->view.first_start_ns);
	party->last_ns = MAX(party->last_ns, life->span->last_start_ns);
}

static bool plan(Migration *migration, GError **error)
{
	g_autoptr(GString) selector = g_string_new(NULL);
	struct party party = { selector };
	const GArray *sources = migration->export->sources;

	for (size_t i = 0; i < sources->len; i++) {
		const struct export_source *stored =
			&g_array_index(sources, struct export_source, i);
		g_autoptr(Span) span = span_unpack(g_bytes_get_data(stored->span, NULL),
						   g_bytes_get_size(stored->span), error);
		g_autoptr(Source) source =
			span ? source_new(g_bytes_get_data(stored->identity, NULL),
					  g_bytes_get_size(stored->identity), error)
			     : NULL;
		ChLife life = { stored->identity, source, span };

		if (!source)
			return false;
		ch_life_write(&life, migration->spans);
		join_party(migration, &party, &life);
	}
	if (party.n_agents)
		add_pieces(migration, &party);
	return true;
}

/* Any batch stored or expired since an earlier attempt changes it. */
static uint64_t fingerprint(const Migration *migration)
{
	const GArray *receipts = migration->export->receipts;
	uint64_t hash = XXH3_64bits(&migration->horizons, sizeof(migration->horizons));

	for (size_t i = 0; i < receipts->len; i++) {
		const struct export_receipt *receipt =
			&g_array_index(receipts, struct export_receipt, i);

		hash = digest_node_hash(digest_node_hash(hash, receipt->first), receipt->last);
	}
	return XXH3_64bits_withSeed(migration->spans->str, migration->spans->len, hash) | 1;
}

static bool claim_target(Migration *migration, struct ch_progress *progress, GError **error)
{
	ClickHouse *target = migration->target;
	struct ch_progress fresh = { fingerprint(migration), 0, migration->pieces->len + 1 };
	struct ch_horizons horizons;

	if (!ch_progress_read(target, progress, error) ||
	    !ch_horizons_get(target->horizons, &horizons, error))
		return false;
	if (progress->fingerprint == fresh.fingerprint)
		return true;
	if (progress->fingerprint || horizons.declared_ns)
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"%s the database %s\n"
			"  name a new one in the URL, as in http://HOST:8123/tally2",
			progress->fingerprint
				? "another store, or this one as it was before, was copied to"
				: "a collector has already used",
			ch_client_database(target->client));
	*progress = fresh;
	return ch_progress_write(target, progress, error);
}

static bool copy_pieces(Migration *migration, struct ch_progress *progress, GError **error)
{
	int64_t reported_ns = 0;

	while (progress->done < migration->pieces->len) {
		if (!ch_transfer(migration->target, migration->vault,
				 &g_array_index(migration->pieces, struct ch_piece, progress->done),
				 error))
			return false;
		progress->done++;
		if (tally_monotonic_ns() - reported_ns < REPORT_EVERY_NS)
			continue;
		if (!ch_progress_write(migration->target, progress, error))
			return false;
		reported_ns = tally_monotonic_ns();
		g_message("copied %" PRIu64 " of %" PRIu64 " pieces (%" PRIu64 "%%)",
			  progress->done, progress->total, 100 * progress->done / progress->total);
	}
	return true;
}

static void clear_document(void *data)
{
	struct store_document *document = data;

	g_free((char *)document->kind);
	g_free((char *)document->key);
	g_bytes_unref(document->body);
}

static bool flush_documents(Migration *migration, GError **error)
{
	GArray *documents = migration->documents;
	bool done = ch_put_documents(migration->target, (struct store_document *)documents->data,
				     documents->len, error);

	g_array_set_size(documents, 0);
	migration->document_bytes = 0;
	return done;
}

static bool take_document(void *context, const struct store_document *document, GError **error)
{
	Migration *migration = context;
	size_t size;
	const void *body = g_bytes_get_data(document->body, &size);
	struct store_document copy = { g_strdup(document->kind), g_strdup(document->key),
				       g_bytes_new(body, size), document->expires_unix_ns };

	g_array_append_val(migration->documents, copy);
	migration->document_bytes += size + strlen(copy.key);
	return migration->document_bytes < DOCUMENT_INSERT_BYTES ||
	       flush_documents(migration, error);
}

/* The last piece: all that is not samples or facts. */
static bool copy_state(Migration *migration, GError **error)
{
	const Export *export = migration->export;
	g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct ch_legacy_run));
	ClickHouse *target = migration->target;

	for (size_t i = 0; i < export->document_kinds->len; i++)
		if (!sqlite_backend.documents(migration->vault, export->document_kinds->pdata[i],
					      "", take_document, migration, error))
			return false;
	for (size_t i = 0; i < export->receipts->len; i++) {
		const struct export_receipt *receipt =
			&g_array_index(export->receipts, struct export_receipt, i);
		struct ch_legacy_run run = { ch_run_id(receipt->run), receipt->first,
					     receipt->last };

		g_array_append_val(runs, run);
	}
	return flush_documents(migration, error) && ch_legacy_write(target, runs, error) &&
	       ch_insert(target->client, NULL, "spans", migration->spans, error) &&
	       ch_horizons_declare(target->horizons, &migration->horizons, tally_unix_ns(), error);
}

static bool open_stores(Migration *migration, const struct store_options *options, GError **error)
{
	g_autofree char *path = g_build_filename(options->data_dir, DATABASE_FILE, NULL);

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "there is no SQLite store at %s\n  name its folder with --data",
				  path);
	migration->vault = sqlite_backend.open(options, error);
	if (!migration->vault ||
	    !sqlite_backend.horizons(migration->vault, &migration->horizons, error))
		return false;
	migration->export = export_read(migration->vault, error);
	migration->target = migration->export ? ch_connect(options, error) : NULL;
	return migration->target != NULL;
}

bool migration_run(const struct store_options *options, GError **error)
{
	g_auto(Migration) migration = {
		.spans = g_string_new(NULL),
		.selectors = g_ptr_array_new_with_free_func((GDestroyNotify)tally_selector_free),
		.pieces = g_array_new(false, false, sizeof(struct ch_piece)),
		.documents = g_array_new(false, false, sizeof(struct store_document)),
	};
	struct ch_progress progress;

	g_array_set_clear_func(migration.documents, clear_document);
	if (!open_stores(&migration, options, error) || !plan(&migration, error) ||
	    !claim_target(&migration, &progress, error))
		return false;
	if (progress.done < progress.total) {
		g_message("%s %u sources, from piece %" PRIu64 " of %" PRIu64,
			  progress.done ? "resuming the copy of" : "copying",
			  migration.export->sources->len, progress.done + 1, progress.total);
		if (!copy_pieces(&migration, &progress, error) || !copy_state(&migration, error))
			return false;
		progress.done = progress.total;
		if (!ch_progress_write(migration.target, &progress, error))
			return false;
	}
	g_message("the migration is complete: start collectors without --migrate");
	return true;
}
