/*
 * A malformed upload must change nothing, so all of it is decoded before any is stored. A usual
 * one fits in one load, which is kept. A large one is decoded twice, a load at a time, and only
 * a few are let in at once, so memory stays bounded however many arrive.
 */
#include "collector/ingest/ingest.h"

#include "collector/ingest/meter.h"
#include "collector/ingest/receipts.h"

#define LOAD_BYTES (4 * MIB) /* decompressed; a load ends with the batch that passes it */
#define LOAD_BATCHES 256
#define MAX_UPLOAD_BATCHES 100000
#define LARGE_TURNS 2
#define LARGE_WAIT_US (5 * G_USEC_PER_SEC)
#define WARNING_INTERVAL_S 10

struct Ingest {
	Store *store;
	Meter *meter;
	GAsyncQueue *large_turn; /* a token for each large upload that may yet be let in */
	int warned_s;
};

typedef struct {
	Ingest *ingest;
	TallyUpload *reader;
	GPtrArray *load;
	size_t n_read;
	bool at_end, has_turn;
	int64_t received_unix_ns, skew_ns;
} Intake;

static void intake_clear(Intake *intake)
{
	g_clear_pointer(&intake->reader, tally_upload_free);
	g_ptr_array_unref(intake->load);
	if (intake->has_turn)
		g_async_queue_push(intake->ingest->large_turn, intake->ingest);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Intake, intake_clear)

Ingest *ingest_new(Store *store)
{
	Ingest *ingest = g_new0(Ingest, 1);

	ingest->store = store;
	ingest->meter = meter_new();
	ingest->large_turn = g_async_queue_new();
	for (unsigned i = 0; i < LARGE_TURNS; i++)
		g_async_queue_push(ingest->large_turn, ingest);
	return ingest;
}

void ingest_free(Ingest *ingest)
{
	g_async_queue_unref(ingest->large_turn);
	meter_free(ingest->meter);
	g_free(ingest);
}

static void rewind_to(Intake *intake, GBytes *upload)
{
	g_clear_pointer(&intake->reader, tally_upload_free);
	intake->reader =
		tally_upload_open(upload, intake->has_turn ? TALLY_MAX_UNPACKED_BYTES : LOAD_BYTES);
	intake->n_read = 0;
	intake->at_end = false;
}

static bool take_turn(Intake *intake, GError **error)
{
	intake->has_turn = g_async_queue_timeout_pop(intake->ingest->large_turn, LARGE_WAIT_US);
	return intake->has_turn ||
	       tally_fail(error, TALLY_ERROR_OVERLOADED,
			  "the collector is busy with other large uploads\n  try again shortly");
}

static bool read_load(Intake *intake, GError **error)
{
	size_t bytes = 0;

	g_ptr_array_set_size(intake->load, 0);
	while (bytes <= LOAD_BYTES && intake->load->len < LOAD_BATCHES) {
		g_autoptr(GError) malformed = NULL;
		g_autoptr(GBytes) packed = tally_upload_next(intake->reader, &malformed);
		TallyBatch *batch;

		if (malformed) {
			g_propagate_error(error, g_steal_pointer(&malformed));
			return false;
		}
		intake->at_end = !packed;
		if (!packed)
			break;
		if (++intake->n_read > MAX_UPLOAD_BATCHES)
			return tally_fail(error, TALLY_ERROR_TOO_LARGE,
					  "the upload has more than %d batches\n  send it in parts",
					  MAX_UPLOAD_BATCHES);
		bytes += g_bytes_get_size(packed);
		batch = tally_batch_decode(packed, error);
		if (!batch) {
			g_prefix_error(error, "batch %zu: ", intake->n_read);
			return false;
		}
		g_ptr_array_add(intake->load, batch);
	}
	return true;
}

/* Agents retry for as long as a fault lasts, and must not flood the log meanwhile. */
static bool may_warn(Ingest *ingest)
{
	int now_s = tally_monotonic_ns() / NS_PER_S, last_s = g_atomic_int_get(&ingest->warned_s);

	return (!last_s || now_s - last_s >= WARNING_INTERVAL_S) &&
	       g_atomic_int_compare_and_exchange(&ingest->warned_s, last_s, now_s);
}

static bool store_load(Intake *intake, Receipts *receipts, GError **error)
{
	Ingest *ingest = intake->ingest;
	struct store_item items[LOAD_BATCHES];
	size_t n_items = intake->load->len;
	bool stored;

	for (size_t i = 0; i < n_items; i++)
		items[i] = (struct store_item){ intake->load->pdata[i], intake->received_unix_ns,
						intake->skew_ns };
	stored = store_put(ingest->store, items, n_items, error);
	for (size_t i = 0; i < n_items; i++) {
		if (items[i].outcome == TALLY_OUTCOME(REJECTED) && may_warn(ingest))
			g_warning("rejected a batch of host %s: %s",
				  tally_str(items[i].batch->message->host), items[i].reason);
		meter_add_item(ingest->meter, &items[i]);
		receipts_add(receipts, &items[i]);
	}
	return stored;
}

static bool take_in_large(Intake *intake, GBytes *upload, Receipts *receipts, GError **error)
{
	g_ptr_array_set_size(intake->load, 0);
	g_clear_pointer(&intake->reader, tally_upload_free);
	if (!take_turn(intake, error))
		return false;
	for (rewind_to(intake, upload); !intake->at_end;)
		if (!read_load(intake, error))
			return false;
	for (rewind_to(intake, upload); !intake->at_end;)
		if (!read_load(intake, error) || !store_load(intake, receipts, error))
			return false;
	return true;
}

static bool take_in(Intake *intake, GBytes *upload, Receipts *receipts, GError **error)
{
	g_autoptr(GError) failure = NULL;

	rewind_to(intake, upload);
	if (!read_load(intake, &failure) && failure->code != TALLY_ERROR_TOO_LARGE) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	if (!intake->at_end)
		return take_in_large(intake, upload, receipts, error);
	if (!intake->n_read)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the upload holds no batch\n"
				  "  send a recording with curl --data-binary @FILE");
	return store_load(intake, receipts, error);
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

static bool read_skew(Intake *intake, const TallyRequest *request, GError **error)
{
	gint64 agent_unix_ns = intake->received_unix_ns, most_ns = G_MININT64;

	if (!read_ns(request, "Tally-Clock", 0, &agent_unix_ns, error) ||
	    !read_ns(request, "Tally-Most-Skew", G_MININT64, &most_ns, error))
		return false;

	/* Time on the way looks like a slow clock. Between the two bounds, the clock is trusted. */
	int64_t least_ns = agent_unix_ns - intake->received_unix_ns;
	intake->skew_ns = MAX(least_ns, MIN(most_ns, 0));
	return true;
}

static bool serve_upload(Ingest *ingest, TallyRequest *request, GBytes *upload, bool strict,
			 GError **error)
{
	g_auto(Intake) intake = {
		.ingest = ingest,
		.load = g_ptr_array_new_with_free_func((GDestroyNotify)tally_batch_free),
		.received_unix_ns = tally_request_unix_ns(request),
	};
	g_autoptr(Receipts) receipts = receipts_new();
	GError *failure = NULL;
	bool ours;

	meter_add(ingest->meter, METER_BYTES, g_bytes_get_size(upload));
	if (read_skew(&intake, request, &failure) && take_in(&intake, upload, receipts, &failure) &&
	    (!strict || receipts_check(receipts, &failure))) {
		receipts_reply(receipts, request);
		return true;
	}
	ours = tally_error_is_transient(failure);
	meter_add(ingest->meter, ours ? METER_PUSHED_BACK : METER_MALFORMED, 1);
	if (ours && may_warn(ingest))
		g_warning("pushing back on uploads: %s", failure->message);
	g_propagate_error(error, failure);
	return false;
}

bool ingest_upload(Ingest *ingest, TallyRequest *request, GBytes *upload, GError **error)
{
	return serve_upload(ingest, request, upload, true, error);
}

static bool post_batches(TallyRequest *request, void *ingest, GError **error)
{
	return serve_upload(ingest, request, tally_request_body(request), false, error);
}

void ingest_add_routes(Ingest *ingest, TallyServer *server)
{
	static const struct tally_route routes[] = {
		{ "POST", "/v1/batches", ACCESS_INGEST, LANE_INGEST, NULL, TALLY_MAX_UPLOAD_BYTES,
		  post_batches },
	};

	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), ingest);
}

void ingest_metrics(Ingest *ingest, GString *out)
{
	meter_write(ingest->meter, out);
}
