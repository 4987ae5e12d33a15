/*
 * Only the first batch of a source needs the store. Uploads that wait together share one pass over
 * its sources, and that pass also remembers those that are running, so that after a restart the
 * rest of the fleet needs none.
 */
#include "collector/tokens/ownership.h"

#include "collector/store/admission.h"
#include "collector/store/group_commit.h"
#include "collector/store/source_limit.h"

#define MAX_REMEMBERED 200000
/* Otherwise a host could make up agent ids until it had all of --max-sources. */
#define MAX_HOST_SOURCES ADMISSION_MAX_AGENT_SOURCES

struct Ownership {
	Store *store;
	GroupCommit *group_commit;
	GMutex lock;
	GHashTable *stored; /* keys of sources that were seen in the store */
};

/* What the store says about one id of a new source. */
struct usage {
	bool within_scope;
	bool outside_scope;
};

/* A source that is not known to be in the store. */
struct claim {
	Source *source;
	const Scope *scope;
	struct usage agent, run;
	bool is_stored;
	bool collides; /* another host's source has the same hash */
	uint64_t n_host_sources;
};

/* One pass over the store's sources. The tables lead from a text to a GSList of claims. */
struct pass {
	Ownership *ownership;
	GHashTable *by_agent, *by_run, *by_host, *by_id;
};

static void claim_clear(void *claim)
{
	source_free(((struct claim *)claim)->source);
}

static char *key_of(const Source *source)
{
	return g_strconcat(source->id_text, "/", source->host, NULL);
}

static void remember(Ownership *ownership, const Source *source)
{
	g_mutex_lock(&ownership->lock);
	if (g_hash_table_size(ownership->stored) >= MAX_REMEMBERED)
		g_hash_table_remove_all(ownership->stored);
	g_hash_table_add(ownership->stored, key_of(source));
	g_mutex_unlock(&ownership->lock);
}

static bool is_remembered(Ownership *ownership, const char *key)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&ownership->lock);

	return g_hash_table_contains(ownership->stored, key);
}

static GHashTable *index_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_slist_free);
}

static void index_add(GHashTable *index, const char *text, struct claim *claim)
{
	GSList *claims = g_hash_table_lookup(index, text);

	g_hash_table_steal(index, text);
	g_hash_table_insert(index, (char *)text, g_slist_prepend(claims, claim));
}

static void note_usage(struct usage *usage, const Scope *scope, const char *host)
{
	if (scope_check_host(scope, host, NULL))
		usage->within_scope = true;
	else
		usage->outside_scope = true;
}

static bool visit_source(void *context, const struct store_span *span, GError **error)
{
	const struct pass *pass = context;
	const Source *stored = span->source;
	bool wanted = !span->ended;
	struct claim *claim;
	GSList *each;

	for (each = g_hash_table_lookup(pass->by_agent, stored->agent); each; each = each->next) {
		claim = each->data;
		note_usage(&claim->agent, claim->scope, stored->host);
	}
	for (each = g_hash_table_lookup(pass->by_run, stored->run); each; each = each->next) {
		claim = each->data;
		note_usage(&claim->run, claim->scope, stored->host);
	}
	for (each = g_hash_table_lookup(pass->by_host, stored->host); each; each = each->next)
		((struct claim *)each->data)->n_host_sources++;
	for (each = g_hash_table_lookup(pass->by_id, stored->id_text); each; each = each->next) {
		claim = each->data;
		claim->is_stored = g_str_equal(claim->source->host, stored->host);
		claim->collides = !claim->is_stored;
		wanted = true;
	}
	if (wanted)
		remember(pass->ownership, stored);
	return true;
}

/* Each of `uploads` is a GArray of claims. */
static bool look_up_claims(void *ownership, void *const *uploads, size_t n_uploads, GError **error)
{
	g_autoptr(GHashTable) by_agent = index_new(), by_run = index_new();
	g_autoptr(GHashTable) by_host = index_new(), by_id = index_new();
	struct pass pass = { ownership, by_agent, by_run, by_host, by_id };

	for (size_t i = 0; i < n_uploads; i++) {
		GArray *claims = uploads[i];

		for (unsigned j = 0; j < claims->len; j++) {
			struct claim *claim = &g_array_index(claims, struct claim, j);

			index_add(by_agent, claim->source->agent, claim);
			index_add(by_run, claim->source->run, claim);
			index_add(by_host, claim->source->host, claim);
			index_add(by_id, claim->source->id_text, claim);
		}
	}
	return store_spans(pass.ownership->store, &(struct store_query){ 0 }, visit_source, &pass,
			   error);
}

Ownership *ownership_new(Store *store)
{
	Ownership *ownership = g_new0(Ownership, 1);

	ownership->store = store;
	ownership->group_commit = group_commit_new(look_up_claims, ownership);
	g_mutex_init(&ownership->lock);
	ownership->stored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return ownership;
}

void ownership_free(Ownership *ownership)
{
	group_commit_free(ownership->group_commit);
	g_mutex_clear(&ownership->lock);
	g_hash_table_unref(ownership->stored);
	g_free(ownership);
}

/* Cloned machines may have shared an id before they had host tokens, and each then keeps it. */
static bool is_foreign(struct usage usage)
{
	return usage.outside_scope && !usage.within_scope;
}

static bool judge(Store *store, const struct claim *claim, bool ids_are_trusted, GError **error)
{
	if (claim->is_stored)
		return true;
	if (claim->collides ||
	    (!ids_are_trusted && (is_foreign(claim->agent) || is_foreign(claim->run))))
		return tally_fail(
			error, TALLY_ERROR_DENIED,
			"host '%s' sent an agent or run id that belongs to a host outside "
			"this token's %s\n"
			"  if the host was renamed, give it a token for both names",
			claim->source->host, claim->scope->match);
	if (claim->n_host_sources < MAX_HOST_SOURCES)
		return true;
	if (!claim->source->imported || claim->source->pushed)
		return source_limit_make_room(store, claim->source, true, error);
	return tally_fail(error, TALLY_ERROR_DENIED,
			  "host '%s' already has %d sources, which is the limit for a host token\n"
			  "  each restart, capture, import and change of labels makes one",
			  claim->source->host, MAX_HOST_SOURCES);
}

bool ownership_check(Ownership *ownership, const Scope *scope, const GPtrArray *batches,
		     bool ids_are_trusted, GError **error)
{
	if (!scope->match)
		return true;

	g_autoptr(GArray) claims = g_array_new(false, false, sizeof(struct claim));

	g_array_set_clear_func(claims, claim_clear);
	for (unsigned i = 0; i < batches->len; i++) {
		const TallyBatch *batch = batches->pdata[i];
		g_autoptr(GBytes) identity = source_identity_of_batch(batch);
		g_autoptr(Source) source = source_new(g_bytes_get_data(identity, NULL),
						      g_bytes_get_size(identity), error);

		if (!source ||
		    !scope_check_labels(scope, source->labels, batch->sample_labels, error))
			return false;

		g_autofree char *key = key_of(source);

		if (!is_remembered(ownership, key))
			g_array_append_vals(claims,
					    &(struct claim){ g_steal_pointer(&source), scope }, 1);
	}
	if (claims->len && !group_commit_join(ownership->group_commit, claims, error))
		return false;
	for (unsigned i = 0; i < claims->len; i++)
		if (!judge(ownership->store, &g_array_index(claims, struct claim, i),
			   ids_are_trusted, error))
			return false;
	return true;
}
