/*
 * A malformed upload must change nothing, so all of it is decoded before any is stored. A usual
 * one fits in one chunk, which is kept. A large one is decoded twice, a chunk at a time, and only
 * a few are let in at once, so memory stays bounded however many arrive.
 */
#include "collector/ingest/ingest.h"

#include "collector/ingest/expansion.h"
#include "collector/ingest/meter.h"
#include "collector/ingest/rate_limit.h"
#include "collector/ingest/receipts.h"
#include "collector/store/staging.h"
#include "collector/tokens/ownership.h"
#include "tally/base/log.h"

#define CHUNK_BYTES (4 * MIB) /* once expanded; a chunk ends with the batch that passes it */
/* An upload that unpacks to more than this counts as large. Real ones unpack to a few times. */
#define USUAL_UNPACKED_BYTES (64 * KIB)
#define USUAL_RATIO 32
#define CHUNK_BATCHES 256
#define MAX_UPLOAD_BATCHES 100000
#define EXPANDED_PER_UNPACKED 2
#define LARGE_SLOTS 2
#define PUSH_SLOTS 4
#define LARGE_WAIT_US (5 * G_USEC_PER_SEC)

struct Ingest {
	Store *store;
	Meter *meter;
	GAsyncQueue *large_slots; /* an item for each large upload that may yet be let in */
	GAsyncQueue *push_slots;  /* the same for pushes that are being read */
	Ownership *ownership;
	RateLimit *rate_limit;
	ingest_observer observer; /* or NULL */
	void *observer_context;
	struct tally_log_limit rejections, pushbacks, denials, fast_hosts, bad_pushes;
};

/* One upload on its way into the store. */
typedef struct {
	Ingest *ingest;
	Scope scope;
	bool made_here; /* by this collector, and not by the client */
	bool is_import; /* all of it is stored or none */
	uint64_t max_unpacked_bytes;
	Staging *staging; /* if it is an import */
	TallyUpload *reader;
	GPtrArray *chunk;
	size_t expanded[CHUNK_BATCHES]; /* the bytes of each batch of the chunk */
	size_t n_read, expanded_bytes;
	bool at_end, has_slot;
	bool accepted;	 /* all of it has been checked, and it is being read again to be stored */
	int64_t wait_ns; /* if a host in it is past its rate */
	int64_t received_unix_ns, skew_ns;
} Upload;

static void upload_clear(Upload *upload)
{
	g_clear_pointer(&upload->reader, tally_upload_free);
	g_clear_pointer(&upload->staging, staging_free);
	g_ptr_array_unref(upload->chunk);
	scope_clear(&upload->scope);
	if (upload->has_slot)
		g_async_queue_push(upload->ingest->large_slots, upload->ingest);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Upload, upload_clear)

static GAsyncQueue *slots_new(unsigned count)
{
	GAsyncQueue *slots = g_async_queue_new();

	while (count--)
		g_async_queue_push(slots, slots);
	return slots;
}

Ingest *ingest_new(Store *store, uint64_t host_bytes_per_s)
{
	Ingest *ingest = g_new0(Ingest, 1);

	ingest->store = store;
	ingest->meter = meter_new();
	ingest->ownership = ownership_new(store);
	ingest->rate_limit = rate_limit_new(host_bytes_per_s);
	ingest->large_slots = slots_new(LARGE_SLOTS);
	ingest->push_slots = slots_new(PUSH_SLOTS);
	return ingest;
}

void ingest_free(Ingest *ingest)
{
	g_async_queue_unref(ingest->large_slots);
	g_async_queue_unref(ingest->push_slots);
	meter_free(ingest->meter);
	ownership_free(ingest->ownership);
	rate_limit_free(ingest->rate_limit);
	g_free(ingest);
}

void ingest_observe(Ingest *ingest, ingest_observer observer, void *context)
{
	ingest->observer = observer;
	ingest->observer_context = context;
}

static void rewind_to(Upload *upload, GBytes *body)
{
	size_t usual_bytes =
		MIN(USUAL_UNPACKED_BYTES + USUAL_RATIO * g_bytes_get_size(body), CHUNK_BYTES);

	g_clear_pointer(&upload->reader, tally_upload_free);
	upload->reader = tally_upload_open(body, upload->has_slot ? upload->max_unpacked_bytes
								  : usual_bytes);
	upload->n_read = upload->expanded_bytes = 0;
	upload->at_end = false;
}

static bool wait_for_slot(Upload *upload, GError **error)
{
	upload->has_slot = g_async_queue_timeout_pop(upload->ingest->large_slots, LARGE_WAIT_US);
	return upload->has_slot ||
	       tally_fail(error, TALLY_ERROR_OVERLOADED,
			  "the collector is busy with other large uploads\n  try again shortly");
}

static uint64_t host_of(const Upload *upload, const TallyBatch *batch)
{
	return rate_limit_host(batch->message, upload->scope.match);
}

/* Imports are no host's, nor are pushes that name none. Their own workers limit them. */
static bool has_rate(const Upload *upload, const TallyBatch *batch)
{
	return !upload->made_here ||
	       (!upload->is_import &&
		(upload->scope.match ||
		 !g_str_equal(tally_str(batch->message->host), PUSH_UNNAMED_HOST)));
}

static bool check_rate(Upload *upload, const TallyBatch *batch, GError **error)
{
	if (upload->accepted || !has_rate(upload, batch))
		return true;
	/* A token for one host must not learn of another's rate. */
	if (!scope_check_host(&upload->scope, tally_str(batch->message->host), NULL))
		return true;
	upload->wait_ns = rate_limit_wait_ns(upload->ingest->rate_limit, host_of(upload, batch),
					     tally_monotonic_ns());
	return !upload->wait_ns ||
	       tally_fail(error, TALLY_ERROR_OVERLOADED,
			  "host '%s' sends faster than one host may\n"
			  "  sample less there, or raise the collector's --max-host-rate",
			  tally_str(batch->message->host));
}

/* Adds the batch to the chunk, and its expanded size to `chunk_bytes`. */
static bool read_batch(Upload *upload, GBytes *packed, size_t *chunk_bytes, GError **error)
{
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, error);
	size_t *bytes = &upload->expanded[upload->chunk->len];
	size_t max_bytes = EXPANDED_PER_UNPACKED * upload->max_unpacked_bytes;

	if (!batch || !expansion_measure(batch, bytes, error)) {
		g_prefix_error(error, "batch %zu: ", upload->n_read);
		return false;
	}
	if (batch->message->exported)
		return tally_fail(error, TALLY_ERROR_INVALID, TALLY_NOT_FOR_EXPORTS);
	*chunk_bytes += *bytes;
	upload->expanded_bytes += *bytes;
	if (upload->expanded_bytes > max_bytes)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the upload's names and labels take more than %zu MiB once each "
				  "function and series has its own copy\n  send it in parts",
				  max_bytes / MIB);
	if (!check_rate(upload, batch, error))
		return false;
	if (upload->staging)
		staging_add(upload->staging, batch);
	g_ptr_array_add(upload->chunk, g_steal_pointer(&batch));
	return true;
}

static bool read_chunk(Upload *upload, GError **error)
{
	size_t bytes = 0;

	g_ptr_array_set_size(upload->chunk, 0);
	while (bytes <= CHUNK_BYTES && upload->chunk->len < CHUNK_BATCHES) {
		g_autoptr(GError) malformed = NULL;
		g_autoptr(GBytes) packed = tally_upload_next(upload->reader, &malformed);

		if (malformed) {
			g_propagate_error(error, g_steal_pointer(&malformed));
			return false;
		}
		upload->at_end = !packed;
		if (!packed)
			break;
		if (++upload->n_read > MAX_UPLOAD_BATCHES)
			return tally_fail(error, TALLY_ERROR_TOO_LARGE,
					  "the upload has more than %d batches\n  send it in parts",
					  MAX_UPLOAD_BATCHES);
		if (!read_batch(upload, packed, &bytes, error))
			return false;
	}
	return ownership_check(upload->ingest->ownership, &upload->scope, upload->chunk,
			       upload->made_here, error);
}

static bool store_chunk(Upload *upload, Receipts *receipts, GError **error)
{
	Ingest *ingest = upload->ingest;
	struct store_item items[CHUNK_BATCHES];
	size_t n_items = upload->chunk->len;
	bool stored;

	for (size_t i = 0; i < n_items; i++)
		items[i] = (struct store_item){ upload->chunk->pdata[i], upload->received_unix_ns,
						upload->skew_ns };
	if (upload->staging && !staging_hold(upload->staging, error))
		return false;
	stored = store_put(ingest->store, items, n_items, error);
	for (size_t i = 0; i < n_items; i++) {
		if (items[i].outcome == TALLY_OUTCOME(REJECTED))
			tally_warn_limited(&ingest->rejections, "rejected a batch of host %s: %s",
					   tally_str(items[i].batch->message->host),
					   items[i].reason);
		if (items[i].outcome != TALLY_OUTCOME(RETRY) && has_rate(upload, items[i].batch))
			rate_limit_charge(ingest->rate_limit, host_of(upload, items[i].batch),
					  upload->expanded[i], tally_monotonic_ns());
		meter_add_item(ingest->meter, &items[i]);
		if (items[i].outcome == TALLY_OUTCOME(STORED) && ingest->observer)
			ingest->observer(ingest->observer_context, items[i].batch);
		receipts_add(receipts, &items[i]);
	}
	return stored && (!upload->is_import || receipts_check(receipts, error));
}

/* One batch is stored whole as it is. */
static void stage_only_several(Upload *upload)
{
	if (upload->n_read == 1)
		g_clear_pointer(&upload->staging, staging_free);
}

static bool store_large_upload(Upload *upload, GBytes *body, Receipts *receipts, GError **error)
{
	g_ptr_array_set_size(upload->chunk, 0);
	g_clear_pointer(&upload->reader, tally_upload_free);
	if (!wait_for_slot(upload, error))
		return false;
	for (rewind_to(upload, body); !upload->at_end;)
		if (!read_chunk(upload, error))
			return false;
	upload->accepted = true;
	stage_only_several(upload);
	for (rewind_to(upload, body); !upload->at_end;)
		if (!read_chunk(upload, error) || !store_chunk(upload, receipts, error))
			return false;
	return true;
}

static bool store_upload(Upload *upload, GBytes *body, Receipts *receipts, GError **error)
{
	g_autoptr(GError) failure = NULL;

	rewind_to(upload, body);
	if (!read_chunk(upload, &failure) && failure->code != TALLY_ERROR_TOO_LARGE) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	if (!upload->at_end)
		return store_large_upload(upload, body, receipts, error);
	if (!upload->n_read)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the upload holds no batch\n"
				  "  send a recording with curl --data-binary @FILE");
	stage_only_several(upload);
	return store_chunk(upload, receipts, error);
}

/* Leaves `ns` alone if there is no such header. */
static bool read_ns(const TallyRequest *request, const char *name, gint64 least, gint64 *ns,
		    GError **error)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);
	const char *header = tally_request_header(request, lower);

	return !header || g_ascii_string_to_signed(header, 10, least, G_MAXINT64, ns, NULL) ||
	       tally_fail(error, TALLY_ERROR_INVALID, "the %s header is not a time in nanoseconds",
			  name);
}

static bool read_skew(Upload *upload, const TallyRequest *request, GError **error)
{
	gint64 agent_unix_ns = upload->received_unix_ns, most_ns = G_MININT64;

	if (!read_ns(request, "Tally-Clock", 0, &agent_unix_ns, error) ||
	    !read_ns(request, "Tally-Most-Skew", G_MININT64, &most_ns, error))
		return false;

	/* Time on the way looks like a slow clock. Between the two bounds, the clock is trusted. */
	int64_t least_ns = agent_unix_ns - upload->received_unix_ns;
	upload->skew_ns = MAX(least_ns, MIN(most_ns, 0));
	return true;
}

static void note_failure(const Upload *upload, TallyRequest *request, const GError *failure)
{
	Ingest *ingest = upload->ingest;
	bool ours = tally_error_is_transient(failure);

	if (upload->wait_ns) {
		meter_add(ingest->meter, METER_RATE_LIMITED, 1);
		tally_warn_limited(&ingest->fast_hosts, "%s", failure->message);
		tally_reply_header(request, "Retry-After",
				   tally_digits(upload->wait_ns / NS_PER_S + 1).text);
		return;
	}
	meter_add(ingest->meter, ours ? METER_PUSHED_BACK : METER_MALFORMED, 1);
	if (tally_error_cause(failure) == TALLY_ERROR_DENIED)
		tally_warn_limited(&ingest->denials, "refused an upload: %s", failure->message);
	else if (ours)
		tally_warn_limited(&ingest->pushbacks, "pushing back on uploads: %s",
				   failure->message);
}

static Upload upload_new(Ingest *ingest, const TallyRequest *request, bool made_here,
			 bool is_import)
{
	return (Upload){
		.ingest = ingest,
		.made_here = made_here,
		.is_import = is_import,
		.max_unpacked_bytes = is_import ? INGEST_MAX_MADE_BYTES : TALLY_MAX_UNPACKED_BYTES,
		.staging = is_import ? staging_new(ingest->store) : NULL,
		.chunk = g_ptr_array_new_with_free_func((GDestroyNotify)tally_batch_free),
		.received_unix_ns = tally_request_unix_ns(request),
	};
}

static bool serve_upload(Ingest *ingest, TallyRequest *request, GBytes *body, bool is_import,
			 GError **error)
{
	g_auto(Upload) upload = upload_new(ingest, request, is_import, is_import);
	g_autoptr(Receipts) receipts = receipts_new();
	GError *failure = NULL;

	meter_add(ingest->meter, METER_BYTES, g_bytes_get_size(body));
	if (scope_of_request(request, &upload.scope, &failure) &&
	    read_skew(&upload, request, &failure) &&
	    store_upload(&upload, body, receipts, &failure) &&
	    (!upload.staging || staging_commit(upload.staging, &failure))) {
		receipts_reply(receipts, request);
		return true;
	}
	note_failure(&upload, request, failure);
	g_propagate_error(error, failure);
	return false;
}

bool ingest_upload(Ingest *ingest, TallyRequest *request, GBytes *body, GError **error)
{
	return serve_upload(ingest, request, body, true, error);
}

/* Reading takes many times the memory of the request, and waiting for the store does not. */
static GBytes *read_push(const Upload *upload, const TallyRequest *request, const char *capture,
			 ingest_push_reader read, GError **error)
{
	Ingest *ingest = upload->ingest;
	const TallySelector *scope = upload->scope.selector;
	g_autoptr(Push) push = push_new(capture, scope ? tally_selector_labels(scope) : NULL,
					upload->received_unix_ns);
	size_t n_dropped_labels = 0;
	GBytes *batches;

	if (!g_async_queue_timeout_pop(ingest->push_slots, LARGE_WAIT_US)) {
		tally_error_set(error, TALLY_ERROR_OVERLOADED,
				"the collector is busy with other profiles\n  try again shortly");
		return NULL;
	}
	batches = read(push, request, error) ? push_finish(push, &n_dropped_labels) : NULL;
	g_async_queue_push(ingest->push_slots, ingest);
	meter_add(ingest->meter, METER_DROPPED_LABELS, n_dropped_labels);
	return batches;
}

static bool store_push(Upload *upload, GBytes *batches, struct ingest_rejections *rejections,
		       GError **error)
{
	g_autoptr(Receipts) receipts = receipts_new();
	const char *reason = NULL;

	if (!store_upload(upload, batches, receipts, error))
		return false;
	if (receipts_count(receipts, TALLY_OUTCOME(RETRY), &reason))
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE, "the profile was not stored: %s",
				  reason);

	size_t n_rejected = receipts_count(receipts, TALLY_OUTCOME(REJECTED), &reason);

	if (!rejections || n_rejected == upload->n_read)
		return receipts_check(receipts, error);
	*rejections = (struct ingest_rejections){ n_rejected, g_strdup(reason) };
	return true;
}

bool ingest_push(Ingest *ingest, TallyRequest *request, const char *capture,
		 ingest_push_reader read, struct ingest_rejections *rejections, GError **error)
{
	g_auto(Upload) upload = upload_new(ingest, request, true, false);
	g_autoptr(GBytes) batches = NULL;
	GError *failure = NULL;

	meter_add(ingest->meter, METER_BYTES, g_bytes_get_size(tally_request_body(request)));
	if (scope_of_request(request, &upload.scope, &failure) &&
	    (batches = read_push(&upload, request, capture, read, &failure)) &&
	    (!g_bytes_get_size(batches) || store_push(&upload, batches, rejections, &failure)))
		return true;
	note_failure(&upload, request, failure);
	/* Most SDKs keep quiet about a refusal. */
	if (!batches && !tally_error_is_transient(failure))
		tally_warn_limited(&ingest->bad_pushes, "refused a pushed profile: %s",
				   failure->message);
	g_propagate_error(error, failure);
	return false;
}

static bool post_batches(TallyRequest *request, void *ingest, GError **error)
{
	return serve_upload(ingest, request, tally_request_body(request), false, error);
}

void ingest_add_routes(Ingest *ingest, TallyServer *server)
{
	static const struct tally_route routes[] = {
		{ "POST", "/v1/batches", ACCESS_INGEST, POOL_INGEST, NULL, TALLY_MAX_UPLOAD_BYTES,
		  post_batches },
	};

	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), ingest);
}

void ingest_metrics(Ingest *ingest, GString *out)
{
	meter_write(ingest->meter, out);
}
