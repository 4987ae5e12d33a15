#include "collector/store/clickhouse/repair.h"

#include "collector/store/clickhouse/documents.h"
#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/restore.h"
#include "collector/store/clickhouse/verified.h"
#include "collector/store/damage.h"

/* Of each kind of fault, in one step. */
#define STEP_FAULTS 32

struct repair {
	ClickHouse *self;
	ChFaults *faults;
	struct horizons horizons;
	DamageSet *holes;
	ChRows *rows;
	bool names_are_lost;
};

static void add_hole(struct repair *repair, const struct ch_fault *fault)
{
	g_autofree char *what = ch_fault_describe(fault);
	struct damage hole = { DAMAGE_ANY_SOURCE, 0, tally_unix_ns() };

	if (fault->kind != CH_BAD_ROW)
		hole = (struct damage){ fault->kind == CH_LOST_SPAN ? DAMAGE_ANY_SOURCE
								    : fault->place.source,
					fault->place.ns, ch_bucket_end(&fault->place),
					fault->kind == CH_LOST_BATCH };
	g_warning("%s is damaged or missing, and cannot be rebuilt", what);
	damage_set_add(repair->holes, hole);
}

static void give_up(struct repair *repair, enum ch_fault_kind kind, const struct ch_block *block)
{
	add_hole(repair, &(struct ch_fault){ kind, block->place });
	ch_catalog_write(repair->rows->catalog,
			 &(struct ch_entry){ block->place, block->listed_version,
					     block->listed_slices, .is_lost = true });
}

static bool put_hole(void *self, const struct store_document *document, GError **error)
{
	return ch_put_documents(self, document, 1, error);
}

static bool is_still_bad(const struct repair *repair, const struct ch_fault *fault, bool *is_bad,
			 GError **error)
{
	bool of_blocks = g_str_equal(fault->table, "blocks_v2");
	g_autoptr(ChSelect) select =
		of_blocks ? ch_row_select(CH_SAMPLES_WHOLE) : ch_verified_select(fault->table);
	struct ch_row row;

	ch_select_add(select, "PREWHERE checksum = %" PRIu64 " WHERE " CH_READABLE,
		      fault->checksum);
	if (!ch_select_run(select, repair->self->client, NULL, error))
		return false;
	while (select->rows.left)
		if (of_blocks)
			select->n_bad_rows += !ch_row_read(&select->rows, CH_SAMPLES_WHOLE, &row);
		else
			ch_verified_next(select, &row.whole);
	*is_bad = select->n_bad_rows;
	return ch_select_check(select, error);
}

/* Its key may be what is damaged, so it is found by its checksum. Later inserts are spared. */
static bool delete_bad_row(struct repair *repair, const struct ch_fault *fault, GError **error)
{
	g_autofree char *change =
		g_strdup_printf("DELETE WHERE checksum = %" PRIu64, fault->checksum);
	g_autofree char *what = ch_fault_describe(fault);
	bool is_bad;

	if (!is_still_bad(repair, fault, &is_bad, error))
		return false;
	if (!is_bad)
		return true;
	/* No catalog would show that a document is gone, and it may be the record of a hole. */
	if (g_str_equal(fault->table, "documents_v2")) {
		add_hole(repair, fault);
		if (!damage_set_documents(repair->holes, put_hole, repair->self, error))
			return false;
	}
	g_warning("%s is damaged, and is being deleted", what);
	if (!ch_schema_alter(&repair->self->schema, fault->table, change, error))
		return false;
	ch_faults_add_loss(repair->faults);
	return true;
}

/* A rebuilt row has the checksum of the bad one, and would be deleted with it. */
static bool delete_bad_rows(struct repair *repair, GError **error)
{
	g_autoptr(GArray) faults = ch_faults_take(repair->faults, CH_BAD_ROW, STEP_FAULTS);

	for (unsigned i = 0; i < faults->len; i++) {
		const struct ch_fault *fault = &g_array_index(faults, struct ch_fault, i);

		if (!delete_bad_row(repair, fault, error))
			return false;
		ch_faults_done(repair->faults, fault);
	}
	return true;
}

typedef bool (*repair_fn)(struct repair *repair, const struct ch_fault *fault, GError **error);

/* A fault whose repair fails is dropped from the list, and the next reader brings it back. */
static bool repair_each(struct repair *repair, enum ch_fault_kind kind, repair_fn fix,
			GError **error)
{
	g_autoptr(GArray) faults = ch_faults_take(repair->faults, kind, STEP_FAULTS);

	/* Whoever found these lost may have met their bad rows, whose deletion must come first. */
	if (faults->len && !delete_bad_rows(repair, error))
		return false;
	for (unsigned i = 0; i < faults->len; i++) {
		const struct ch_fault *fault = &g_array_index(faults, struct ch_fault, i);

		if (!fix(repair, fault, error))
			return false;
		ch_faults_done(repair->faults, fault);
	}
	return true;
}

static void restrict_to_place(const void *context, ChSelect *select)
{
	const struct ch_place *place = context;

	ch_select_add(select,
		      "tier = %" PRIu64 " AND period = %" PRId64 " AND source = %" PRIu64
		      " AND bucket = %" PRId64 " AND part = %" PRIu64,
		      place->tier, ch_period(place->tier, place->ns), place->source, place->ns,
		      place->part);
}

static bool rebuild_block(struct repair *repair, const struct ch_fault *fault, GError **error)
{
	g_autoptr(ChInventory) inventory = ch_inventory_new(repair->self->client, NULL);
	const struct ch_place *place = &fault->place;
	const struct ch_block *block;
	bool restored;

	if (!ch_inventory_read(inventory, CH_KINDS, CH_SAMPLES_WHOLE, restrict_to_place, place,
			       error) ||
	    !delete_bad_rows(repair, error))
		return false;
	block = ch_inventory_find(inventory, place);
	if (!block || !block->listed_version || block->is_lost ||
	    ch_inventory_is_whole(inventory, block))
		return true;
	if (ch_has_finer(place, &repair->horizons)) {
		ch_rows_mark(repair->rows,
			     &(struct ch_place){ place->tier - 1, place->ns, place->source });
		return true;
	}
	if (!ch_restore_block(repair->self, block, &restored, error))
		return false;
	if (!restored)
		give_up(repair, CH_LOST_BLOCK, block);
	return true;
}

static bool restore_names(struct repair *repair, const struct ch_fault *fault, GError **error)
{
	bool restored;

	if (!ch_restore_names(repair->self, &fault->place, &restored, error))
		return false;
	repair->names_are_lost |= fault->kind == CH_LOST_NAMES;
	if (!restored || fault->place.ns < repair->horizons.raw_ns)
		add_hole(repair, fault);
	return true;
}

static bool restore_span(struct repair *repair, const struct ch_fault *fault, GError **error)
{
	bool restored;

	if (!ch_restore_span(repair->self, fault->place.source, &restored, error))
		return false;
	if (!restored)
		add_hole(repair, fault);
	return true;
}

static bool record_lost_batch(struct repair *repair, const struct ch_fault *fault, GError **error)
{
	g_autoptr(ChInventory) listed = ch_inventory_new(repair->self->client, NULL);
	g_autoptr(ChSelect) select = ch_raw_select(fault->place.ns, fault->place.ns + 1);
	const struct ch_block *entry;
	struct cursor row;

	ch_select_add(select, "source = %" PRIu64 " AND sequence = %" PRIu64 " WHERE " CH_READABLE,
		      fault->place.source, fault->place.part);
	/* In this order, so that a batch which is being erased is not taken for a lost one. */
	if (!ch_select_run(select, repair->self->client, NULL, error) ||
	    !ch_inventory_list(listed, restrict_to_place, &fault->place, error))
		return false;
	entry = ch_inventory_find(listed, &fault->place);
	if (!ch_verified_next(select, &row) && !select->rows.failed && entry && !entry->is_lost)
		give_up(repair, CH_LOST_BATCH, entry);
	return ch_select_check(select, error);
}

static bool repair_all(struct repair *repair, GError **error)
{
	if (!delete_bad_rows(repair, error) ||
	    !repair_each(repair, CH_LOST_BLOCK, rebuild_block, error) ||
	    !repair_each(repair, CH_LOST_NAMES, restore_names, error) ||
	    !repair_each(repair, CH_LOST_SPAN, restore_span, error) ||
	    !repair_each(repair, CH_LOST_EVENT, restore_names, error) ||
	    !repair_each(repair, CH_LOST_BATCH, record_lost_batch, error))
		return false;
	/* New batches then write their names again, which may be the very ones that are lost. */
	if (repair->names_are_lost)
		ch_faults_add_loss(repair->faults);
	/* A shard that has gone looks like damage. Holes go before the entries that hide them. */
	return ch_layout_check(repair->self->client, repair->self->schema.cluster, error) &&
	       damage_set_documents(repair->holes, put_hole, repair->self, error) &&
	       ch_rows_insert(repair->rows, repair->self->client, NULL, error);
}

bool ch_repair(void *backend, GError **error)
{
	ClickHouse *self = backend;
	ChFaults *faults = ch_client_faults(self->client);
	g_autoptr(DamageSet) holes = NULL;
	g_autoptr(ChRows) rows = NULL;
	struct ch_horizons horizons;
	bool done;

	if (!ch_faults_are_pending(faults))
		return true;
	if (!ch_horizons_get(self->horizons, &horizons, error))
		return ch_push_back(error);
	holes = damage_set_new();
	rows = ch_rows_new();
	done = repair_all(&(struct repair){ self, faults, horizons.current, holes, rows }, error);
	g_clear_pointer(&self->restored_names, ch_dictionary_writer_free);
	ch_faults_end_repair(faults, done);
	return done || ch_push_back(error);
}

struct store_repairs ch_repairs(void *backend)
{
	return ch_faults_count(ch_client_faults(((ClickHouse *)backend)->client));
}
