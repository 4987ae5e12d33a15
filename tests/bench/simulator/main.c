/*
 * Sends a made-up fleet's batches to collectors until each is acknowledged, and prints the totals.
 */
#include <stdio.h>
#include <time.h>

#include "collector/store/tiers.h"
#include "tally/base/curl.h"
#include "tally/base/json.h"
#include "tally/base/log.h"
#include "tally/base/options.h"
#include "tests/bench/simulator/repeat.h"

#define RETRY_US 50000

struct settings {
	struct fleet fleet;
	GStrv collectors;
	char *start;
	uint64_t windows, connections, repeat;
	int64_t patience_ns, merge_ns;
	bool prepare, live;
};

#define AT(field) offsetof(struct settings, field)

static const struct tally_option options[] = {
	{ "collector", 0, OPTION_LIST, AT(collectors), NULL, "URL",
	  "Where to send; a retry goes to the next one given" },
	{ "hosts", 0, OPTION_NUMBER, AT(fleet.hosts), "100", "N", "How many hosts" },
	{ "services", 0, OPTION_NUMBER, AT(fleet.services), "4", "N", "How many kinds of host" },
	{ "cpus", 0, OPTION_NUMBER, AT(fleet.cpus), "16", "N", "CPUs on each host" },
	{ "samples", 0, OPTION_NUMBER, AT(fleet.samples), "2000", "N", "Samples in each batch" },
	{ "window", 0, OPTION_DURATION, AT(fleet.window_ns), "10s", "TIME", "A window's length" },
	{ "windows", 0, OPTION_NUMBER, AT(windows), "6", "N", "Batches from each host" },
	{ "start", 0, OPTION_TEXT, AT(start), NULL, "TIME",
	  "When the first window starts (by default, so that the last has just ended,"
	  " or with --live the first is running)" },
	{ "seed", 0, OPTION_NUMBER, AT(fleet.seed), "1", "N", "Gives another fleet" },
	{ "connections", 0, OPTION_NUMBER, AT(connections), "16", "N",
	  "Uploads in flight at once" },
	{ "patience", 0, OPTION_DURATION, AT(patience_ns), "2m", "TIME",
	  "How long to retry one batch" },
	{ "prepare", 0, OPTION_SWITCH, AT(prepare), NULL, NULL,
	  "Make every batch first, in memory, and time how long decoding them takes" },
	{ "repeat", 0, OPTION_NUMBER, AT(repeat), "0", "N",
	  "Make only each host's first N batches, beforehand, and send their samples in turn" },
	{ "live", 0, OPTION_SWITCH, AT(live), NULL, NULL,
	  "Keep to the clock: spread each window's uploads over the next window" },
	{ "merge", 0, OPTION_DURATION, AT(merge_ns), "0", "TIME",
	  "Fill a store quickly: send each whole bucket of a tier, up to this long, as one batch" },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "RECORDING...",
	.summary = "Simulates a fleet of agents from the stacks in real recordings.",
	.examples = "  fleet-simulator --collector http://127.0.0.1:7470 --hosts 2000 load.tally",
	.options = options,
};

struct simulation {
	struct settings settings;
	const Pool *pool;
	GArray *windows;
	int n_batches, next;
	GBytes **prepared;
	struct repeat *repeats;
	int n_repeats;
};

struct totals {
	u128 weight, bytes, retries, outcomes[TALLY_OUTCOME(REJECTED) + 1];
	u128 decode_ns, slowest_ns;
};

struct worker {
	struct simulation *simulation;
	struct totals totals;
	GThread *thread;
};

static int64_t end_of(const struct settings *settings)
{
	return settings->fleet.start_ns + settings->windows * settings->fleet.window_ns;
}

static GArray *list_windows(const struct settings *settings)
{
	GArray *windows = g_array_new(false, false, sizeof(struct window));
	int64_t usual_ns = settings->fleet.window_ns;

	for (int64_t at_ns = settings->fleet.start_ns; at_ns < end_of(settings);) {
		struct window window = { windows->len, at_ns, usual_ns };

		for (const struct tier *tier = tiers; tier < tiers + TIERS; tier++)
			if (tier->width_ns <= MIN(settings->merge_ns, end_of(settings) - at_ns) &&
			    at_ns % tier->width_ns == 0 && tier->width_ns % usual_ns == 0)
				window.duration_ns = tier->width_ns;
		g_array_append_val(windows, window);
		at_ns += window.duration_ns;
	}
	return windows;
}

/* Batches are numbered in order of time, as a fleet would send them. */
static const struct window *window_of(const struct simulation *simulation, int number)
{
	return &g_array_index(simulation->windows, struct window,
			      number / simulation->settings.fleet.hosts);
}

static GBytes *make_upload(struct worker *worker, int number)
{
	const struct simulation *simulation = worker->simulation;
	const struct fleet *fleet = &simulation->settings.fleet;
	const struct window *window = window_of(simulation, number);
	g_autoptr(GBytes) packed = NULL;

	if (simulation->repeats) {
		const struct repeat *repeat = &simulation->repeats[number % simulation->n_repeats];

		worker->totals.weight += repeat->weight;
		return repeat_upload(repeat, window);
	}
	packed = fleet_batch(fleet, simulation->pool, number % fleet->hosts, window,
			     &worker->totals.weight);
	return tally_upload_encode(packed);
}

static int64_t due_unix_ns(const struct simulation *simulation, int number)
{
	const struct window *window = window_of(simulation, number);
	int64_t hosts = simulation->settings.fleet.hosts;

	return window->start_ns + window->duration_ns +
	       window->duration_ns / hosts * (number % hosts);
}

/* Returns how late it is for the batch. */
static int64_t await_turn(const struct simulation *simulation, int number)
{
	int64_t wait_ns = due_unix_ns(simulation, number) - tally_unix_ns();

	if (wait_ns > 0)
		g_usleep(wait_ns / 1000);
	return MAX(-wait_ns, 0);
}

static int64_t thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static void decode(GBytes *bytes)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(bytes, UINT64_MAX);
	g_autoptr(GBytes) packed = tally_upload_next(upload, NULL);
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, NULL);

	g_assert(batch);
}

static void *prepare(void *context)
{
	struct worker *worker = context;
	struct simulation *simulation = worker->simulation;

	for (int i; (i = g_atomic_int_add(&simulation->next, 1)) < simulation->n_batches;) {
		int64_t began_ns;

		simulation->prepared[i] = make_upload(worker, i);
		began_ns = thread_cpu_ns();
		decode(simulation->prepared[i]);
		worker->totals.decode_ns += thread_cpu_ns() - began_ns;
	}
	return NULL;
}

static void *make_repeats(void *context)
{
	struct simulation *simulation = ((struct worker *)context)->simulation;
	const struct fleet *fleet = &simulation->settings.fleet;

	for (int i; (i = g_atomic_int_add(&simulation->next, 1)) < simulation->n_repeats;)
		simulation->repeats[i] = repeat_make(fleet, simulation->pool, i % fleet->hosts,
						     window_of(simulation, i));
	return NULL;
}

static size_t take_reply(char *data, size_t size, size_t count, void *reply)
{
	g_string_append_len(reply, data, size * count);
	return size * count;
}

static Tally__Outcome post(CURL *curl, const char *collector, GBytes *upload)
{
	g_autofree char *url = g_strconcat(collector, "/v1/batches", NULL);
	g_autoptr(GString) body = g_string_new(NULL);
	Tally__Outcome outcome = TALLY_OUTCOME(RETRY);
	Tally__UploadReply *reply;
	long status = 0;

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, g_bytes_get_data(upload, NULL));
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(upload));
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
	if (curl_easy_perform(curl) == CURLE_OK)
		curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	if (status / 100 == 4 && status != 429 && status != 408)
		return TALLY_OUTCOME(REJECTED);
	reply = status == 200 ? tally__upload_reply__unpack(NULL, body->len, (uint8_t *)body->str)
			      : NULL;
	if (reply && reply->n_receipts == 1)
		outcome = MIN(reply->receipts[0]->outcome, TALLY_OUTCOME(REJECTED));
	tally__upload_reply__free_unpacked(reply, NULL);
	return outcome;
}

static Tally__Outcome deliver(struct worker *worker, CURL *curl, int number, GBytes *upload)
{
	const struct settings *settings = &worker->simulation->settings;
	int64_t late_ns = settings->live ? await_turn(worker->simulation, number) : 0;
	int64_t began_ns = tally_monotonic_ns();

	for (unsigned turn = number;; turn++, worker->totals.retries++, g_usleep(RETRY_US)) {
		Tally__Outcome outcome =
			post(curl, settings->collectors[turn % g_strv_length(settings->collectors)],
			     upload);
		int64_t waited_ns = tally_monotonic_ns() - began_ns;

		worker->totals.slowest_ns =
			MAX(worker->totals.slowest_ns, (u128)(late_ns + waited_ns));
		if (outcome != TALLY_OUTCOME(RETRY) || waited_ns > settings->patience_ns)
			return outcome;
	}
}

static void *send_all(void *context)
{
	struct worker *worker = context;
	struct simulation *simulation = worker->simulation;
	struct curl_slist *headers = curl_slist_append(NULL, "Accept: application/x-protobuf");
	CURL *curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
	tally_curl_set_up(curl, NULL);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, 60L);
	for (int i; !worker->totals.outcomes[TALLY_OUTCOME(RETRY)] &&
		    (i = g_atomic_int_add(&simulation->next, 1)) < simulation->n_batches;) {
		g_autoptr(GBytes) upload =
			simulation->prepared ? simulation->prepared[i] : make_upload(worker, i);

		worker->totals.bytes += g_bytes_get_size(upload);
		worker->totals.outcomes[deliver(worker, curl, i, upload)]++;
	}
	curl_easy_cleanup(curl);
	curl_slist_free_all(headers);
	return NULL;
}

/* Returns how many seconds it took. */
static double run_workers(struct simulation *simulation, size_t n_workers, GThreadFunc work,
			  struct totals *totals)
{
	g_autofree struct worker *workers = g_new0(struct worker, n_workers);
	int64_t began_ns = tally_monotonic_ns();

	simulation->next = 0;
	for (struct worker *worker = workers; worker < workers + n_workers; worker++) {
		worker->simulation = simulation;
		worker->thread = g_thread_new("host", work, worker);
	}
	for (struct worker *worker = workers; worker < workers + n_workers; worker++) {
		g_thread_join(worker->thread);
		totals->weight += worker->totals.weight;
		totals->bytes += worker->totals.bytes;
		totals->retries += worker->totals.retries;
		totals->decode_ns += worker->totals.decode_ns;
		totals->slowest_ns = MAX(totals->slowest_ns, worker->totals.slowest_ns);
		for (size_t i = 0; i < G_N_ELEMENTS(totals->outcomes); i++)
			totals->outcomes[i] += worker->totals.outcomes[i];
	}
	return (double)(tally_monotonic_ns() - began_ns) / NS_PER_S;
}

static void report(const struct simulation *simulation, const struct totals *totals, double seconds)
{
	const struct fleet *fleet = &simulation->settings.fleet;
	const struct {
		const char *name;
		i128 value;
	} sums[] = {
		{ "batches", simulation->n_batches },
		{ "samples", (i128)simulation->settings.windows * fleet->hosts * fleet->samples },
		{ "weight", totals->weight },
		{ "bytes", totals->bytes },
		{ "stored", totals->outcomes[TALLY_OUTCOME(STORED)] },
		{ "duplicate", totals->outcomes[TALLY_OUTCOME(DUPLICATE)] },
		{ "rejected", totals->outcomes[TALLY_OUTCOME(REJECTED)] },
		{ "retries", totals->retries },
		{ "from", fleet->start_ns / NS_PER_S },
		{ "to", (end_of(&simulation->settings) + NS_PER_S - 1) / NS_PER_S },
	};
	g_autoptr(json_t) object = json_pack(
		"{s:f, s:f, s:f, s:f}", "seconds", seconds, "decode_seconds",
		(double)totals->decode_ns / NS_PER_S, "slowest_seconds",
		(double)totals->slowest_ns / NS_PER_S, "growth", pool_growth(simulation->pool));
	g_autoptr(GString) out = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(sums); i++)
		json_object_set_new(object, sums[i].name, tally_json_sum(sums[i].value));
	tally_json_dump(out, object, false);
	fputs(out->str, stdout);
}

static bool complete_settings(struct settings *settings, GError **error)
{
	struct fleet *fleet = &settings->fleet;
	int64_t now_ns = tally_unix_ns();

	if (!settings->collectors || !fleet->hosts || !fleet->services || !fleet->cpus ||
	    !fleet->window_ns || !settings->connections ||
	    (u128)fleet->hosts * settings->windows > INT_MAX / 2)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give --collector, and no number that is 0 or vast");
	if ((settings->prepare && (settings->repeat || settings->live)) ||
	    (settings->repeat && settings->merge_ns))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--prepare goes with neither --repeat nor --live, and --repeat "
				  "not with --merge");
	fleet->start_ns = align_down(now_ns, fleet->window_ns) -
			  (settings->live ? 0 : settings->windows * fleet->window_ns);
	return !settings->start ||
	       tally_parse_time(settings->start, now_ns, &fleet->start_ns, error);
}

/* Moves the windows on by the time that making the repeats took. */
static void start_now(struct simulation *simulation)
{
	struct fleet *fleet = &simulation->settings.fleet;
	int64_t delay_ns = align_down(tally_unix_ns(), fleet->window_ns) - fleet->start_ns;

	fleet->start_ns += delay_ns;
	for (unsigned i = 0; i < simulation->windows->len; i++)
		g_array_index(simulation->windows, struct window, i).start_ns += delay_ns;
}

static bool simulate(struct simulation *simulation, char *const *recordings, GError **error)
{
	const struct settings *settings = &simulation->settings;
	g_autoptr(Pool) pool = pool_load(recordings, error);
	g_autoptr(GArray) windows = list_windows(settings);
	g_autofree GBytes **prepared = NULL;
	g_autofree struct repeat *repeats = NULL;
	struct totals totals = { 0 };
	double seconds;

	if (!pool)
		return false;
	simulation->pool = pool;
	simulation->windows = windows;
	simulation->n_batches = settings->fleet.hosts * windows->len;
	simulation->n_repeats = settings->fleet.hosts * MIN(settings->repeat, windows->len);
	if (simulation->n_repeats) {
		simulation->repeats = repeats = g_new(struct repeat, simulation->n_repeats);
		run_workers(simulation, g_get_num_processors(), make_repeats, &totals);
	}
	if (settings->prepare) {
		simulation->prepared = prepared = g_new(GBytes *, simulation->n_batches);
		run_workers(simulation, g_get_num_processors(), prepare, &totals);
	}
	if (settings->live && !settings->start)
		start_now(simulation);
	seconds = run_workers(simulation, settings->connections, send_all, &totals);
	report(simulation, &totals, seconds);
	for (int i = 0; repeats && i < simulation->n_repeats; i++)
		g_bytes_unref(repeats[i].frame);
	return totals.outcomes[TALLY_OUTCOME(STORED)] + totals.outcomes[TALLY_OUTCOME(DUPLICATE)] ==
		       (u128)simulation->n_batches ||
	       tally_fail(error, TALLY_ERROR_FAILED, "some batches were not stored");
}

int main(int argc, char **argv)
{
	struct simulation simulation = { 0 };
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) recordings = NULL;
	bool done;

	tally_log_init("fleet-simulator");
	curl_global_init(CURL_GLOBAL_DEFAULT);
	done = tally_options_parse(&usage, argv, &simulation.settings, &recordings, &error) &&
	       complete_settings(&simulation.settings, &error) &&
	       simulate(&simulation, recordings, &error);
	tally_options_clear(options, &simulation.settings);
	return done ? 0 : tally_error_print(error);
}
