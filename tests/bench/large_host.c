/*
 * large-host CPUS RATE_HZ SECONDS: what the agent costs on a host with that many busy CPUs.
 *
 * This host is sampled fast enough to stand for them all, and a thread deals its samples out to one
 * ring for each of them. So every sample is real, distinct and of a live process, and the capture's
 * own drain thread, queue and worker take it from there. The dealer's CPU time is not counted.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "agent/capture/capture.h"
#include "agent/capture/counters.h"
#include "agent/capture/host.h"
#include "agent/capture/sampling.h"
#include "agent/perf/sysfs.h"
#include "tests/unit/agent/kernel_records.h"

#define DEAL_EVERY_US 2000

bool __real_ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes);
bool __wrap_ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes);
Rings *__real_counters_sample_rings(const Counters *counters);
Rings *__wrap_counters_sample_rings(const Counters *counters);
int64_t __real_sampling_fill_ns(const struct perf_event_attr *attr, size_t ring_bytes);
int64_t __wrap_sampling_fill_ns(const struct perf_event_attr *attr, size_t ring_bytes);
bool __real_rings_rest(Rings *rings, int64_t timeout_ns);
bool __wrap_rings_rest(Rings *rings, int64_t timeout_ns);

static struct {
	unsigned n_cpus;
	struct perf_row row; /* as each of its CPUs is sampled */
	Rings *real, *dealt;
	bool making_rings;
	size_t wake_bytes;
	atomic_bool resting, stopping;
	uint64_t overflowed, kept, wire_bytes;
	double dealer_seconds;
} host;

bool __wrap_ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes)
{
	if (!host.making_rings)
		return __real_ring_open(ring, cpu, bytes, wake_bytes);
	fake_ring_open(ring, bytes, 0);
	host.wake_bytes = wake_bytes;
	return true;
}

Rings *__wrap_counters_sample_rings(const Counters *counters)
{
	host.real = __real_counters_sample_rings(counters);
	return host.dealt;
}

int64_t __wrap_sampling_fill_ns(const struct perf_event_attr *attr, size_t ring_bytes)
{
	return __real_sampling_fill_ns(&host.row.attr, ring_bytes);
}

/* A ring that passes its mark is played by rings_wake(), which must not end a rest. */
bool __wrap_rings_rest(Rings *rings, int64_t timeout_ns)
{
	host.resting = true;

	bool ended = __real_rings_rest(rings, timeout_ns);

	host.resting = false;
	return ended;
}

static void make_rings(uint64_t rate_hz)
{
	host.row.attr.type = PERF_TYPE_SOFTWARE;
	host.row.attr.sample_period = NS_PER_S / rate_hz;
	sampling_set_fields(&host.row, &(struct event){ 0 },
			    &(struct capture_spec){ .call_graph = CALL_GRAPH_AUTO }, true);
	host.dealt = rings_new(host.n_cpus, false, NULL);
	host.making_rings = true;
	/* Each ring is made, and the attaching of no event to it then fails. */
	for (unsigned cpu = 0; cpu < host.n_cpus; cpu++)
		rings_attach(host.dealt, 0, (int)cpu, sampling_ring_bytes(&host.row, host.n_cpus),
			     -1, NULL);
	host.making_rings = false;
}

static double seconds_of(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / NS_PER_S;
}

static void deal_one(const struct perf_event_header *record, struct ring *ring)
{
	uint64_t before = ring->page->data_head;

	if (!fake_ring_write(ring, record, record->size))
		host.overflowed++;
	else if (!host.resting &&
		 before / host.wake_bytes != ring->page->data_head / host.wake_bytes)
		rings_wake(host.dealt);
}

static void *deal(void *unused)
{
	static uint64_t scratch[RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
	unsigned n_real = rings_count(host.real), share = host.n_cpus / n_real;
	g_autofree unsigned *turns = g_new0(unsigned, n_real);

	for (; !host.stopping; g_usleep(DEAL_EVERY_US)) {
		for (unsigned i = 0; i < n_real; i++) {
			struct ring *from = &rings_at(host.real, i)->ring;

			for (ring_refresh(from); ring_peek(from); ring_consume(from))
				deal_one(ring_record(from, scratch),
					 &rings_at(host.dealt, i * share + turns[i]++ % share)
						  ->ring);
		}
	}
	host.dealer_seconds = seconds_of(CLOCK_THREAD_CPUTIME_ID);
	return NULL;
}

static void send_nowhere(void *context, Tally__Batch *batch)
{
	g_autoptr(GBytes) packed = tally_batch_pack(batch);
	g_autoptr(GBytes) upload = tally_upload_encode(packed);

	host.kept += batch->readings[0]->kept;
	host.overflowed += batch->readings[0]->dropped;
	host.wire_bytes += g_bytes_get_size(upload);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;

	if (argc != 4)
		return 2;
	host.n_cpus = strtoul(argv[1], NULL, 10);

	uint64_t rate_hz = strtoul(argv[2], NULL, 10);
	struct capture_spec spec = { .sampled = (const char *[]){ "cpu-clock", NULL },
				     .rate_hz =
					     rate_hz * host.n_cpus / sysconf(_SC_NPROCESSORS_ONLN),
				     .window_ns = 10 * NS_PER_S };

	make_rings(rate_hz);

	g_autoptr(Capture) capture = capture_start(&spec, send_nowhere, NULL, &error);

	if (!capture)
		return tally_error_print(error);

	GThread *dealer = g_thread_new("dealer", deal, NULL);

	g_usleep((gulong)(strtod(argv[3], NULL) * G_USEC_PER_SEC));
	host.stopping = true;
	g_thread_join(dealer);
	capture_stop(capture);

	g_autofree char *status = sysfs_text("/proc/self/status");
	uint64_t peak = strtoull(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10) * KIB;

	printf("{\"kept\": %" PRIu64 ", \"overflowed\": %" PRIu64 ", \"wire_bytes\": %" PRIu64
	       ", \"cpu_seconds\": %f, \"ring_bytes\": %zu, \"peak_bytes\": %" PRIu64 "}\n",
	       host.kept, host.overflowed, host.wire_bytes,
	       (double)host_agent_cpu_ns() / NS_PER_S - host.dealer_seconds,
	       rings_bytes(host.dealt), peak);
	return 0;
}
