/*
 * The capture's thread may not wait for the disk or a terminal, so it only packs each batch and
 * queues it. This thread sleeps on that queue and on signals.
 */
#include "agent/cli/measurement.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/perf/child.h"

/* Past this, batches are queued without their stacks, which the ledger shows as dropped. */
#define MAX_QUEUED_BYTES (64 * MIB)
#define FIRST_PROGRESS_NS (2 * NS_PER_S)
#define TERMINAL_PROGRESS_NS NS_PER_S
#define LOG_PROGRESS_NS (10 * NS_PER_S)
#define POLL_MS 1000

typedef struct {
	const struct measurement *plan;
	Child *child;
	Capture *capture;
	GAsyncQueue *batches;
	atomic_size_t queued_bytes;
	atomic_bool ended;
	int wake_fd, signal_fd;
	int64_t start_ns, next_progress_ns, covered_ns;
	unsigned interrupts;
	bool progress_shown, timed_out;
	GError *failure, *exec_failure;
} Watch;

static void watch_clear(Watch *watch)
{
	g_clear_pointer(&watch->capture, capture_free);
	g_clear_pointer(&watch->child, child_free);
	g_async_queue_unref(watch->batches);
	g_clear_error(&watch->failure);
	g_clear_error(&watch->exec_failure);
	close(watch->wake_fd);
	close(watch->signal_fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Watch, watch_clear)

static sigset_t watched_signals(void)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGCHLD);
	/* A blocked signal arrives even if it is ignored, which would defeat nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	return set;
}

void measurement_release_signals(void)
{
	sigset_t set = watched_signals();

	/* One that came as the last run ended has had its effect. */
	while (sigtimedwait(&set, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void queue_batch(void *context, Tally__Batch *batch)
{
	Watch *watch = context;

	identity_stamp(watch->plan->identity, watch->plan->capture, batch);

	GBytes *packed = watch->queued_bytes < MAX_QUEUED_BYTES ? tally_batch_pack(batch)
								: tally_batch_pack_stub(batch);

	watch->queued_bytes += g_bytes_get_size(packed);
	g_async_queue_push(watch->batches, packed);
	watch->ended = batch->last;
	eventfd_write(watch->wake_fd, 1);
}

static void take_batches(Watch *watch)
{
	for (;;) {
		g_autoptr(GBytes) packed = g_async_queue_try_pop(watch->batches);

		if (!packed)
			return;
		watch->queued_bytes -= g_bytes_get_size(packed);
		if (watch->failure)
			continue;

		g_autoptr(TallyBatch) batch = tally_batch_decode(packed, &watch->failure);

		if (!batch)
			continue;
		watch->covered_ns += batch->message->duration_ns;
		watch->plan->take(watch->plan->context, batch, &watch->failure);
	}
}

static void read_signals(Watch *watch)
{
	struct signalfd_siginfo info;

	while (read(watch->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		watch->interrupts++;
		if (!watch->child)
			continue;
		if (watch->interrupts > 1)
			kill(child_pid(watch->child), SIGKILL);
		else if (info.ssi_code != SI_KERNEL) /* a terminal signals the command itself */
			kill(child_pid(watch->child), info.ssi_signo);
	}
}

static void show_progress(Watch *watch)
{
	int64_t now_ns = tally_monotonic_ns(), duration_ns = watch->plan->spec.duration_ns;
	bool terminal = isatty(STDERR_FILENO);

	if (!watch->plan->show_progress || now_ns < watch->next_progress_ns)
		return;

	struct capture_progress progress = capture_progress(watch->capture);

	fprintf(stderr, "recording: %s%s%s, %s samples kept, %s lost%s",
		tally_duration_text((now_ns - watch->start_ns) / NS_PER_S * NS_PER_S).text,
		duration_ns ? " of " : "", duration_ns ? tally_duration_text(duration_ns).text : "",
		tally_digits_grouped(progress.kept + progress.waits).text,
		tally_digits_grouped(progress.lost + progress.dropped).text,
		terminal ? "\033[K\r" : "\n");
	watch->progress_shown = terminal;
	watch->next_progress_ns += terminal ? TERMINAL_PROGRESS_NS : LOG_PROGRESS_NS;
}

static bool is_over(Watch *watch)
{
	int64_t duration_ns = watch->plan->spec.duration_ns;
	siginfo_t info = { 0 };

	if (!watch->child)
		return watch->ended || watch->interrupts || watch->failure;
	if (waitid(P_PID, child_pid(watch->child), &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
	    info.si_pid)
		return true;
	if (duration_ns && watch->ended && !watch->timed_out &&
	    tally_monotonic_ns() - watch->start_ns >= duration_ns) {
		watch->timed_out = true;
		kill(child_pid(watch->child), SIGTERM);
	}
	return false;
}

static void wait_for_end(Watch *watch)
{
	while (!is_over(watch)) {
		struct pollfd fds[] = { { watch->wake_fd, POLLIN }, { watch->signal_fd, POLLIN } };
		eventfd_t wakes;

		poll(fds, G_N_ELEMENTS(fds), POLL_MS);
		eventfd_read(watch->wake_fd, &wakes);
		read_signals(watch);
		take_batches(watch);
		show_progress(watch);
	}
	read_signals(watch);
	if (watch->progress_shown)
		fputs("\033[K", stderr);
}

/* The events are open, so that the command's children get them, but are not yet started. */
static void let_command_run_first(void *context)
{
	Watch *watch = context;
	int64_t end_ns = tally_monotonic_ns() + MIN(watch->plan->delay_ns, INT64_MAX / 2), left_ns;

	if (watch->child && !child_release(watch->child, &watch->exec_failure))
		return;
	while (!watch->interrupts && !is_over(watch) &&
	       (left_ns = end_ns - tally_monotonic_ns()) > 0) {
		poll(&(struct pollfd){ watch->signal_fd, POLLIN }, 1,
		     (int)MIN(left_ns / NS_PER_MS + 1, POLL_MS));
		read_signals(watch);
	}
	watch->start_ns = tally_monotonic_ns();
	watch->next_progress_ns = watch->start_ns + FIRST_PROGRESS_NS;
}

static bool start(Watch *watch, GError **error)
{
	const struct measurement *plan = watch->plan;
	struct capture_spec spec = plan->spec;
	int output_fd = plan->output_taken ? STDERR_FILENO : STDOUT_FILENO;
	sigset_t signals = watched_signals();

	/* Inherited as ignored, it would reap the command before its status is read. */
	signal(SIGCHLD, SIG_DFL);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	watch->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	watch->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (watch->wake_fd < 0 || watch->signal_fd < 0)
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot watch for signals: %s",
				  g_strerror(errno));
	if (plan->command && !(watch->child = child_start(plan->command, output_fd, error)))
		return false;
	if (spec.target.kind == TARGET_COMMAND)
		spec.target.pid = child_pid(watch->child);
	spec.wait = plan->delay_ns ? let_command_run_first : NULL;
	spec.wait_context = watch;
	spec.program = plan->command ? plan->command[0] : NULL;
	spec.labels.source_labels = plan->identity->label_texts;
	watch->start_ns = tally_monotonic_ns();
	watch->next_progress_ns = watch->start_ns + FIRST_PROGRESS_NS;
	watch->capture = capture_start(&spec, queue_batch, watch, error);
	if (!watch->capture)
		return false;
	for (const char *const *note = capture_notes(watch->capture); plan->show_notes && *note;
	     note++)
		g_message("%s", *note);
	if (!plan->command && !spec.duration_ns && plan->show_notes)
		g_message("measuring until Ctrl-C%s",
			  spec.target.kind == TARGET_PROCESS ? ", or the process ends" : "");
	return true;
}

bool measurement_run(const struct measurement *measurement, struct measurement_result *result,
		     GError **error)
{
	g_auto(Watch) watch = {
		.plan = measurement,
		.batches = g_async_queue_new_full((GDestroyNotify)g_bytes_unref),
		.wake_fd = -1,
		.signal_fd = -1,
	};

	*result = (struct measurement_result){ 0 };
	if (!start(&watch, error))
		return false;

	int64_t released_ns = tally_monotonic_ns();

	if (watch.child && !measurement->delay_ns)
		child_release(watch.child, &watch.exec_failure);
	if (watch.exec_failure) {
		g_propagate_error(error, g_steal_pointer(&watch.exec_failure));
		result->status = child_wait(watch.child);
		return false;
	}
	wait_for_end(&watch);
	result->elapsed_ns = tally_monotonic_ns() - released_ns;
	result->interrupted = watch.interrupts;
	if (watch.child)
		result->status = child_wait(watch.child);
	if (watch.timed_out && result->status == 128 + SIGTERM)
		result->status = 0;
	capture_stop(watch.capture);
	take_batches(&watch);
	/* Other targets are measured from a little before the command until a little after. */
	if (measurement->spec.target.kind != TARGET_COMMAND)
		result->elapsed_ns = watch.covered_ns;
	if (!watch.failure)
		return true;
	g_propagate_error(error, g_steal_pointer(&watch.failure));
	return false;
}
