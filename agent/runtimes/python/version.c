#include "agent/runtimes/python/version.h"

#include <stdio.h>

#include "agent/runtimes/python/layouts.h"

#define FIRST_WITH_TABLE 13
/* Layouts still change in alphas and betas. */
#define RELEASE_CANDIDATE 0xc

/* The start of _Py_DebugOffsets, with which _PyRuntime opens from 3.13. */
struct table_head {
	char cookie[8];
	uint64_t version, is_free_threaded;
};

/* Before Py_Version, a release is known by a symbol that the earlier ones lack. Newest first. */
static const struct {
	const char *symbol;
	uint8_t minor;
} early_versions[] = {
	{ "Py_NewRef", 10 }, { "PyFrame_GetCode", 9 }, { "PyConfig_Clear", 8 },
	{ "_PyRuntime", 7 }, { "PyOS_FSPath", 6 },
};

/* As PY_VERSION_HEX has it. The minor version is 0 where it cannot be told. */
static uint32_t read_version(const TallyElf *elf)
{
	uint64_t address = runtime_find_export(elf, "Py_Version");
	uint32_t version = 0;

	if (address && tally_elf_read_address(elf, address, &version, sizeof(version)))
		return version;
	if (runtime_find_export(elf, "PyString_FromString"))
		return 2 << 24;
	for (size_t i = 0; i < G_N_ELEMENTS(early_versions); i++)
		if (runtime_find_export(elf, early_versions[i].symbol))
			return 3 << 24 | early_versions[i].minor << 16 | RELEASE_CANDIDATE << 4;
	return 3 << 24;
}

/* Replaces the generated offsets with those that this very build declares. */
static bool read_table(const TallyElf *elf, const struct python_version *version,
		       struct python_target *target)
{
	for (size_t at = 0; at < sizeof(target->layout); at += sizeof(uint16_t)) {
		uint16_t place = G_STRUCT_MEMBER(uint16_t, &version->in_table, at);
		uint64_t offset = UINT64_MAX;

		if (!place)
			continue;
		tally_elf_read_address(elf, target->runtime_state + place, &offset, sizeof(offset));
		if (offset > UINT16_MAX)
			return false;
		G_STRUCT_MEMBER(uint16_t, &target->layout, at) = offset;
	}
	return true;
}

static bool find_layout(const TallyElf *elf, unsigned minor, bool is_free_threaded,
			struct python_target *target)
{
	for (const struct python_version *version = python_versions; version->layout.minor;
	     version++) {
		if (version->layout.minor == minor &&
		    version->layout.is_free_threaded == is_free_threaded) {
			target->layout = version->layout;
			return read_table(elf, version, target);
		}
	}
	return false;
}

struct runtime_file *python_recognise(const TallyElf *elf)
{
	Elf64_Sym loop;

	if (!runtime_find_export(elf, "PyEval_EvalCode") ||
	    (!tally_elf_find_export(elf, "_PyEval_EvalFrameDefault", &loop) &&
	     !tally_elf_find_export(elf, "PyEval_EvalFrameEx", &loop)))
		return NULL;
	struct python_file *python = g_new0(struct python_file, 1);
	struct python_target *target = &python->target;
	uint32_t version = read_version(elf);
	uint8_t major = version >> 24, minor = version >> 16;
	struct table_head table = { 0 };

	target->runtime_state = runtime_find_export(elf, "_PyRuntime");
	target->code_type = runtime_find_export(elf, "PyCode_Type");
	if (minor >= FIRST_WITH_TABLE)
		tally_elf_read_address(elf, target->runtime_state, &table, sizeof(table));
	python->file.loop_address = loop.st_value;
	python->file.loop_size = loop.st_size;
	if (minor)
		snprintf(python->file.label, sizeof(python->file.label), "python%u.%u%s", major,
			 minor, table.is_free_threaded ? "t" : "");
	else
		snprintf(python->file.label, sizeof(python->file.label), "python%u", major);
	python->file.is_supported =
		major == 3 && (version >> 4 & 0xf) >= RELEASE_CANDIDATE && runtime_is_native(elf) &&
		target->runtime_state && target->code_type &&
		(minor < FIRST_WITH_TABLE || memcmp(table.cookie, "xdebugpy", 8) == 0) &&
		find_layout(elf, minor, table.is_free_threaded, target);
	return &python->file;
}
