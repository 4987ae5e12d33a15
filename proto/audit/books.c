#include "proto/audit/books.h"

#include <xxhash.h>

#include "proto/audit/findings.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static guint account_hash(gconstpointer key)
{
	const struct account *account = key;

	return g_int64_hash(&account->source) * 31 + account->position;
}

static gboolean account_equal(gconstpointer left, gconstpointer right)
{
	const struct account *a = left, *b = right;

	return a->source == b->source && a->position == b->position &&
	       strcmp(a->event, b->event) == 0;
}

static void account_free(void *account)
{
	g_free(((struct account *)account)->selected);
	g_free(account);
}

TallyAudit *tally_audit_new(void)
{
	TallyAudit *audit = g_new0(TallyAudit, 1);

	audit->accounts = g_hash_table_new_full(account_hash, account_equal, account_free, NULL);
	audit->coverage = g_array_new(false, false, sizeof(struct tally_audit_coverage));
	audit->text = g_string_chunk_new(1024);
	audit->noted = findings_new();
	audit->unnamed = unnamed_new();
	audit->gaps = runtime_gaps_new();
	return audit;
}

void tally_audit_free(TallyAudit *audit)
{
	if (!audit)
		return;
	g_hash_table_unref(audit->accounts);
	g_array_unref(audit->coverage);
	g_string_chunk_free(audit->text);
	g_array_unref(audit->noted);
	tally_audit_free(audit->left_out);
	tally_audit_free(audit->cgroups);
	unnamed_free(audit->unnamed);
	g_hash_table_unref(audit->gaps);
	g_free(audit);
}

static const char *keep(TallyAudit *audit, const char *text)
{
	return g_string_chunk_insert_const(audit->text, text ? text : "");
}

void tally_audit_add(TallyAudit *audit, const struct tally_audit_entry *entry)
{
	struct account key = { entry->source, entry->position, entry->group,
			       .event = entry->event };
	struct account *account = g_hash_table_lookup(audit->accounts, &key);

	if (!account) {
		account = g_memdup2(&key, sizeof(key));
		account->host = keep(audit, entry->host);
		account->event = keep(audit, entry->event);
		account->unit = entry->unit && *entry->unit ? keep(audit, entry->unit) : NULL;
		account->weight_unit =
			keep(audit, entry->weight_unit ?: tally_infer_unit(entry->event, 0, 0));
		account->unit_scale = entry->unit_scale;
		g_hash_table_add(audit->accounts, account);
	}
	if (entry->problem && *entry->problem)
		account->problem = keep(audit, entry->problem);
	tally_facts_add(&account->facts, entry->facts);
	if (!entry->selected)
		return;
	account->selected = account->selected ?: g_new0(struct tally_facts, 1);
	tally_facts_add(account->selected, entry->selected);
}

void tally_audit_add_cgroups(TallyAudit *audit, const struct tally_audit_entry *entry)
{
	audit->cgroups = audit->cgroups ?: tally_audit_new();
	tally_audit_add(audit->cgroups, entry);
}

/* `selection` is NULL for all of it. */
static void add_batch(TallyAudit *audit, const Tally__Batch *batch, const TallySelection *selection)
{
	uint64_t run = XXH3_64bits(batch->run_id.data, batch->run_id.len);

	for (size_t i = 0; i < batch->n_readings; i++) {
		const Tally__Reading *reading = batch->readings[i];
		struct tally_facts facts, selected;
		struct tally_audit_entry entry = {
			.source =
				XXH3_64bits_withSeed(batch->capture.data, batch->capture.len, run),
			.host = tally_str(batch->host),
			.event = tally_str(reading->event),
			.position = i,
			.group = reading->group,
			.facts = &facts,
			.problem = tally_str(reading->problem),
			.unit = tally_str(reading->unit),
			.unit_scale = reading->unit_scale,
			.weight_unit =
				reading->weight_unit.len ? tally_str(reading->weight_unit) : NULL,
		};

		tally_facts_of(&facts, batch, i, 0);
		if (selection && selection->narrowed) {
			tally_selection_facts(selection, i, &selected);
			entry.selected = &selected;
		}
		tally_audit_add(audit, &entry);
		if (g_str_equal(entry.event, TALLY_CGROUP_CPU) ||
		    g_str_equal(entry.event, TALLY_CGROUP_THROTTLED))
			tally_audit_add_cgroups(audit, &entry);
	}
	unnamed_add_batch(audit->unnamed, batch);
	runtime_gaps_add_batch(audit, batch);
}

void tally_audit_add_batch(TallyAudit *audit, const Tally__Batch *batch)
{
	add_batch(audit, batch, NULL);
}

void tally_audit_add_selection(TallyAudit *audit, const TallySelection *selection)
{
	add_batch(audit, selection->batch->message, selection);
}

void tally_audit_add_coverage(TallyAudit *audit, const struct tally_audit_coverage *coverage)
{
	struct tally_audit_coverage copy = *coverage;

	copy.host = keep(audit, coverage->host);
	g_array_append_val(audit->coverage, copy);
}

void tally_audit_set_imports_left_out(TallyAudit *audit, size_t n_imports)
{
	audit->imports_left_out = n_imports;
}

void tally_audit_set_damaged(TallyAudit *audit)
{
	audit->damaged = true;
}

void tally_audit_set_expired(TallyAudit *audit, int64_t before_unix_ns)
{
	audit->expired_before_ns = before_unix_ns;
}

static int compare_accounts(gconstpointer left, gconstpointer right)
{
	const struct account *a = *(struct account *const *)left;
	const struct account *b = *(struct account *const *)right;

	return ORDER(a->source, b->source)	   ?:
	       ORDER(a->position, b->position) ?:
						     strcmp(a->event, b->event);
}

static int compare_totals(gconstpointer left, gconstpointer right)
{
	const struct total *a = *(struct total *const *)left, *b = *(struct total *const *)right;

	return ORDER(a->position, b->position) ?: strcmp(a->event, b->event) ?: ORDER(a->copy, b->copy) ?: strcmp(a->weight_unit, b->weight_unit);
}

static void total_free(gpointer data)
{
	struct total *total = data;

	g_ptr_array_unref(total->accounts);
	g_free(total);
}

/* Events and units are kept once in the audit's text, so their addresses identify them. */
static guint total_hash(gconstpointer key)
{
	const struct total *total = key;

	return g_direct_hash(total->event) + total->copy;
}

static gboolean total_equal(gconstpointer left, gconstpointer right)
{
	const struct total *a = left, *b = right;

	return a->event == b->event && a->weight_unit == b->weight_unit && a->copy == b->copy;
}

static void post(Books *books, GHashTable *totals, struct account *account)
{
	struct total key = { account->event, account->weight_unit, .position = account->position,
			     .group = account->group };

	for (struct account *const *peer = account->peers; *peer != account; peer++)
		key.copy += (*peer)->event == account->event;

	struct total *total = g_hash_table_lookup(totals, &key);

	if (!total) {
		total = g_memdup2(&key, sizeof(key));
		total->accounts = g_ptr_array_new();
		g_hash_table_add(totals, total);
		g_ptr_array_add(books->totals, total);
	}
	total->position = MIN(total->position, account->position);
	total->group = MIN(total->group, account->group);
	total->problem = total->problem ?: account->problem;
	tally_facts_add(&total->facts, &account->facts);
	ledger_add(&total->ledger, &account->ledger);
	total->estimate = tally_estimate_of(&total->facts);
	account->total = total;
	g_ptr_array_add(total->accounts, account);
}

Books *books_close(const TallyAudit *audit)
{
	g_autoptr(GHashTable) totals = g_hash_table_new(total_hash, total_equal);
	Books *books = g_new0(Books, 1);
	GHashTableIter iter;
	gpointer key;

	books->accounts = g_ptr_array_new();
	books->totals = g_ptr_array_new_with_free_func(total_free);
	books->coverage = audit->coverage;
	books->audit = audit;
	g_hash_table_iter_init(&iter, audit->accounts);
	while (g_hash_table_iter_next(&iter, &key, NULL))
		g_ptr_array_add(books->accounts, key);
	g_ptr_array_sort(books->accounts, compare_accounts);

	struct account **all = (struct account **)books->accounts->pdata;

	for (size_t first = 0, end = 0; first < books->accounts->len; first = end) {
		while (end < books->accounts->len && all[end]->source == all[first]->source)
			end++;
		for (size_t i = first; i < end; i++) {
			all[i]->peers = all + first;
			all[i]->n_peers = end - first;
			all[i]->ledger = ledger_of(&all[i]->facts);
			all[i]->estimate = tally_estimate_of(&all[i]->facts);
			post(books, totals, all[i]);
		}
	}
	g_ptr_array_sort(books->totals, compare_totals);
	return books;
}

void books_free(Books *books)
{
	if (!books)
		return;
	g_ptr_array_unref(books->accounts);
	g_ptr_array_unref(books->totals);
	g_free(books);
}

const struct account *books_fullest_peer(const struct account *account)
{
	const struct account *fullest = account->peers[0];

	for (size_t i = 1; i < account->n_peers; i++)
		if (account->peers[i]->facts.sum[SUM_WINDOWS] > fullest->facts.sum[SUM_WINDOWS])
			fullest = account->peers[i];
	return fullest;
}

bool books_is_clock(const struct account *account)
{
	return account->facts.flags & TALLY_FLAG(CLOCK) || tally_event_is_clock(account->event);
}

struct stack_counts books_stacks(const struct tally_facts *facts)
{
	const u128 *endings = &facts->sum[SUM_ENDING];
	struct stack_counts stacks = {
		.complete = endings[TALLY_ENDING(ROOT)] + endings[TALLY_ENDING(NO_USER_STACK)] +
			    endings[TALLY_ENDING(LANGUAGE_ROOT)],
		.missing = endings[TALLY_ENDING(MISSING)],
		.not_wanted = endings[TALLY_ENDING(NOT_WANTED)],
	};

	for (int ending = TALLY_ENDING(COPY_END); ending <= LAST_TRUNCATED_ENDING; ending++)
		stacks.truncated += endings[ending];
	return stacks;
}
