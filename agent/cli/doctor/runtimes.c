/* The language runtimes that are running, and whether each will have its frames. */
#include "agent/stacks/runtimes.h"
#include "agent/cli/doctor/checkup.h"
#include "agent/files/proc.h"
#include "agent/stacks/detect.h"
#include "tally/base/text.h"

#define MAX_NAMED 3
#define BUFFER_BYTES (64 * KIB)

/* The processes that run one version. */
struct running {
	struct runtime_file file;
	unsigned count;
	GString *names;
};

static void running_clear(void *running)
{
	g_string_free(((struct running *)running)->names, true);
}

static struct running *find_or_add(GArray *all, const struct runtime_file *file)
{
	for (unsigned i = 0; i < all->len; i++) {
		struct running *running = &g_array_index(all, struct running, i);

		if (g_str_equal(running->file.label, file->label) &&
		    running->file.is_supported == file->is_supported)
			return running;
	}
	g_array_append_vals(all, &(struct running){ *file, .names = g_string_new(NULL) }, 1);
	return &g_array_index(all, struct running, all->len - 1);
}

static void count_process(struct running *running, uint32_t pid)
{
	char comm[64];

	if (running->count++ >= MAX_NAMED)
		return;
	proc_read_name((pid_t)pid, comm, sizeof(comm));
	g_string_append(running->names, running->count > 1 ? ", " : "");
	tally_text_append_printable(running->names, g_strchomp(comm));
	g_string_append_printf(running->names, " (pid %u)", pid);
}

static void add_process(GArray *all, Binaries *binaries, uint32_t pid)
{
	struct process process = { pid };
	size_t n_mappings = 0;

	maps_read(binaries, pid, 0, NULL, &process.maps, &n_mappings);
	detect_in_process(binaries, &process);
	if (process.runtime.file)
		count_process(find_or_add(all, process.runtime.file), pid);
	process_forget_runtime(&process);
	maps_unref(process.maps, &n_mappings);
}

static GArray *find_running(void)
{
	GArray *all = g_array_new(false, false, sizeof(struct running));
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	Binaries *binaries = binaries_new();

	g_array_set_clear_func(all, running_clear);
	for (const char *pid; proc && (pid = g_dir_read_name(proc));)
		if (g_ascii_isdigit(*pid))
			add_process(all, binaries, g_ascii_strtoull(pid, NULL, 10));
	binaries_free(binaries);
	return all;
}

static bool check_bpf(struct checkup *checkup)
{
	g_autoptr(GError) error = NULL;
	struct runtime_set set = { 0 };

	runtime_set_open(&set, BUFFER_BYTES);
	if (walkers_load(set.walkers, &error)) {
		checkup_add(checkup, "bpf", CHECK_OK, NULL, "Read interpreters' frames with BPF");
	} else {
		g_auto(GStrv) lines = g_strsplit(error->message, "\n  ", 2);

		checkup_add(checkup, "bpf", CHECK_LIMITED, lines[1],
			    "interpreters show only their native frames: %s", lines[0]);
	}
	runtime_set_close(&set);
	return !error;
}

static void check_running(struct checkup *checkup, struct running *running, bool has_bpf)
{
	const struct runtime_file *file = &running->file;

	if (running->count > MAX_NAMED)
		g_string_append_printf(running->names, " and %u more", running->count - MAX_NAMED);
	if (!file->is_supported)
		checkup_add(checkup, file->label, CHECK_LIMITED,
			    "run a supported version, or upgrade the agent",
			    "native frames only, since this version or build is not known: %s",
			    running->names->str);
	else if (runtimes[file->runtime]->aim && !has_bpf)
		checkup_add(checkup, file->label, CHECK_LIMITED, NULL,
			    "native frames only, without BPF: %s", running->names->str);
	else
		checkup_add(checkup, file->label, CHECK_OK, NULL, "language and native frames: %s",
			    running->names->str);
}

void runtimes_check(struct checkup *checkup)
{
	bool has_bpf = check_bpf(checkup);
	g_autoptr(GArray) all = find_running();

	for (unsigned i = 0; i < all->len; i++)
		check_running(checkup, &g_array_index(all, struct running, i), has_bpf);
	if (!all->len)
		checkup_add(checkup, "runtimes", CHECK_OK, NULL,
			    "none is running, among the processes that this user may look into");
}
