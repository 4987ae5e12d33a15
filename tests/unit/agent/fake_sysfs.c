#include "tests/unit/agent/fake_sysfs.h"

#include <ftw.h>
#include <glib.h>
#include <stdio.h>

#define PMU "bus/event_source/devices/"
#define TRACE "kernel/tracing/events/"

static const char *const files[][2] = {
	{ PMU "cpu_core/type", "4\n" },
	{ PMU "cpu_core/cpus", "0-3\n" },
	{ PMU "cpu_core/format/event", "config:0-7,32-35\n" },
	{ PMU "cpu_core/format/umask", "config:8-15\n" },
	{ PMU "cpu_core/format/inv", "config:23\n" },
	{ PMU "cpu_core/format/ldlat", "config1:0-15\n" },
	{ PMU "cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n" },
	{ PMU "cpu_atom/type", "10\n" },
	{ PMU "cpu_atom/cpus", "4-5,8\n" },
	{ PMU "cpu_atom/format/event", "config:0-7\n" },
	{ PMU "cpu_atom/events/mem-loads", "event=0xd0\n" },
	{ PMU "uncore_imc/type", "17\n" },
	{ PMU "uncore_imc/cpumask", "0\n" },
	{ PMU "uncore_imc/format/event", "config:0-7\n" },
	{ PMU "uncore_imc/events/reads", "event=4\n" },
	{ PMU "uncore_imc/events/reads.scale", "6.1e-5\n" },
	{ PMU "uncore_imc/events/reads.unit", "MiB\n" },
	{ PMU "uncore_cha_0/type", "20\n" },
	{ PMU "uncore_cha_0/cpumask", "0\n" },
	{ PMU "uncore_cha_0/events/snoops", "config=7\n" },
	{ PMU "uncore_cha_1/type", "21\n" },
	{ PMU "uncore_cha_1/cpumask", "0\n" },
	{ PMU "uncore_cha_1/events/snoops", "config=7\n" },
	{ TRACE "sched/enable", "0\n" },
	{ TRACE "sched/sched_switch/id", "310\n" },
	{ TRACE "sched/sched_wakeup/id", "311\n" },
	{ TRACE "syscalls/sys_enter_read/id", "700\n" },
};

static char *root;

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void remove_tree(void)
{
	nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

const char *fake_sysfs(void)
{
	if (root)
		return root;
	root = g_dir_make_tmp("tally-sysfs-XXXXXX", NULL);
	atexit(remove_tree);
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *path = g_build_filename(root, files[i][0], NULL);
		g_autofree char *folder = g_path_get_dirname(path);

		if (g_mkdir_with_parents(folder, 0700) ||
		    !g_file_set_contents_full(path, files[i][1], -1, 0, 0600, NULL))
			g_error("cannot write %s", path);
	}
	return root;
}
