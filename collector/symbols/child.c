#include "collector/symbols/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/symbols/indexer.h"

#define MAX_SECONDS 120
#define MAX_MEMORY_GIB 4
#define MAX_INDEX_BYTES (512 * MIB)
#define MAX_MESSAGE_BYTES 512
#define SPLIT_FILENO 3
#define EXIT_REFUSED 3 /* the output is the reason */

static bool lower_limit(int resource, rlim_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) != 0)
		return false;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
	return setrlimit(resource, &limit) == 0;
}

static bool confine(GError **error)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	alarm(MAX_SECONDS); /* in case the collector is no longer there to end us */
	setpriority(PRIO_PROCESS, 0, 10);

	/* With no descriptor to spare, the paths that DWARF can name are never opened. */
	bool confined = lower_limit(RLIMIT_CORE, 0) && lower_limit(RLIMIT_NOFILE, 0) &&
			prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
	confined = confined && lower_limit(RLIMIT_AS, (rlim_t)MAX_MEMORY_GIB << 30);
#endif
	return confined || tally_fail(error, TALLY_ERROR_FAILED, "cannot limit the parser: %s",
				      g_strerror(errno));
}

int symbol_child_main(void)
{
	g_autoptr(GError) error = NULL;
	int split_fd = fcntl(SPLIT_FILENO, F_GETFD) < 0 ? -1 : SPLIT_FILENO;
	g_autoptr(SymbolIndex) index =
		confine(&error) ? indexer_read(STDIN_FILENO, split_fd, &error) : NULL;
	int status = EXIT_REFUSED;

	if (index) {
		g_autoptr(GBytes) packed = symbol_index_pack(index, true);

		fwrite(g_bytes_get_data(packed, NULL), 1, g_bytes_get_size(packed), stdout);
		status = EXIT_SUCCESS;
	} else {
		fputs(error->message, stdout);
	}
	/* Exit handlers, a leak checker's among them, may want descriptors. */
	_exit(fflush(stdout) == 0 ? status : EXIT_FAILURE);
}

static bool read_output(int fd, GByteArray *output, GError **error)
{
	int64_t deadline_ns = tally_monotonic_ns() + MAX_SECONDS * NS_PER_S;
	uint8_t buffer[64 * KIB];

	while (output->len <= MAX_INDEX_BYTES) {
		struct pollfd readable = { .fd = fd, .events = POLLIN };
		int64_t left_ms = (deadline_ns - tally_monotonic_ns()) / NS_PER_MS;
		int ready = left_ms > 0 ? poll(&readable, 1, left_ms) : 0;

		if (!ready)
			return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
					  "the file took more than %d s to parse\n"
					  "  upload it without its DWARF: objcopy --strip-debug",
					  MAX_SECONDS);

		ssize_t size = ready > 0 ? read(fd, buffer, sizeof(buffer)) : -1;
		if (size == 0)
			return true;
		if (size > 0)
			g_byte_array_append(output, buffer, size);
		else if (errno != EINTR)
			return tally_fail(error, TALLY_ERROR_FAILED, "cannot read the parser: %s",
					  g_strerror(errno));
	}
	return tally_fail(error, TALLY_ERROR_TOO_LARGE,
			  "the file's index passes %zu MiB\n"
			  "  upload it without its DWARF: objcopy --strip-debug",
			  MAX_INDEX_BYTES / MIB);
}

static bool check_ending(int status, const GByteArray *output, GError **error)
{
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS)
		return true;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REFUSED && output->len)
		return tally_fail(error, TALLY_ERROR_INVALID, "%.*s",
				  (int)MIN(output->len, MAX_MESSAGE_BYTES), (char *)output->data);
	return tally_fail(
		error, TALLY_ERROR_UNSUPPORTED,
		"the parser gave up (%s): the file is damaged, or needs more than %d GiB\n"
		"  upload it without its DWARF: objcopy --strip-debug",
		WIFSIGNALED(status) ? g_strsignal(WTERMSIG(status)) : "it exited early",
		MAX_MEMORY_GIB);
}

FILE *symbol_child_input(GError **error)
{
	int fd = memfd_create("symbols", MFD_CLOEXEC);
	FILE *input = fd < 0 ? NULL : fdopen(fd, "w");

	if (!input)
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "cannot hold the file: %s",
				g_strerror(errno));
	if (!input && fd >= 0)
		close(fd);
	return input;
}

SymbolIndex *symbol_child_run(FILE *input, FILE *split, GError **error)
{
	static GMutex turn;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turn);
	const char *argv[] = { "/proc/self/exe", SYMBOL_CHILD_ARGUMENT, NULL };
	const char *no_environment[] = { NULL };
	int split_fd = split ? fileno(split) : -1, output_fd, status = 0;
	GPid pid;

	if (!g_spawn_async_with_pipes_and_fds(
		    NULL, argv, no_environment,
		    G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
		    fileno(input), -1, -1, &split_fd, &(int){ SPLIT_FILENO }, split != NULL, &pid,
		    NULL, &output_fd, NULL, error))
		return NULL;

	g_autoptr(GByteArray) output = g_byte_array_new();
	bool whole = read_output(output_fd, output, error);

	close(output_fd);
	if (!whole)
		kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (!whole || !check_ending(status, output, error))
		return NULL;

	g_autoptr(GBytes) packed = g_byte_array_free_to_bytes(g_steal_pointer(&output));
	return symbol_index_unpack(packed, error);
}
