#include "agent/runtimes/v8/layout.h"

#include <stdio.h>

#include "agent/unwind/machine.h"

/* The fields that are named here are those whose symbols that version lacks. */
static const struct v8_layout versions[] = {
	{ 18, 10, 2, 16, 24, 32, .data_literals = 2, .data_shared = 6, .data_inlining = 7 },
	{ 20, 11, 3, 16, 24, 32, .code_size = 56 },
	{ 22, 12, 4, 8, 16, 24 },
	{ 24, 13, 6, 8, 16, 24 },
	{ 25, 14, 1, 8, 16, 24 },
	{ 26, 14, 6, 8, 16, 24 },
};

#define AT(field) offsetof(struct v8_layout, field)

/* The symbols, after "v8dbg_". A field has several where its name has changed. */
static const struct {
	size_t field;
	const char *name;
} symbols[] = {
	{ AT(function_shared), "class_JSFunction__shared__SharedFunctionInfo" },
	{ AT(function_context), "class_JSFunction__context__Context" },
	{ AT(shared_scope), "class_SharedFunctionInfo__name_or_scope_info__Object" },
	{ AT(shared_scope), "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_" },
	{ AT(shared_scope),
	  "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_" },
	{ AT(shared_script), "class_SharedFunctionInfo__script_or_debug_info__HeapObject" },
	{ AT(shared_script), "class_SharedFunctionInfo__script__Tagged_HeapObject_" },
	{ AT(scope_locals), "scopeinfo_idx_first_vars" },
	{ AT(bytecode_start), "class_BytecodeArray__data__uintptr_t" },
	{ AT(code_size), "class_Code__instruction_size__int" },
	{ AT(instructions_start), "class_Code__instruction_start__uintptr_t" },
	{ AT(data_literals), "DeoptimizationDataLiteralArrayIndex" },
	{ AT(data_shared), "DeoptimizationDataSharedFunctionInfoIndex" },
	{ AT(data_shared), "DeoptimizationDataWrappedSharedFunctionInfoIndex" },
	{ AT(data_inlining), "DeoptimizationDataInliningPositionsIndex" },
	{ AT(bytecode_type), "type_BytecodeArray__BYTECODE_ARRAY_TYPE" },
	{ AT(code_type), "type_Code__CODE_TYPE" },
	{ AT(instructions_type), "type_Code__CODE_TYPE" },
	{ AT(instructions_type), "type_InstructionStream__INSTRUCTION_STREAM_TYPE" },
	{ AT(interpreter_data_type), "type_InterpreterData__INTERPRETER_DATA_TYPE" },
	{ AT(feedback_type), "type_FeedbackVector__FEEDBACK_VECTOR_TYPE" },
	{ AT(function_type), "type_JSFunction__JS_FUNCTION_TYPE" },
	{ AT(scope_type), "type_ScopeInfo__SCOPE_INFO_TYPE" },
	{ AT(script_type), "type_Script__SCRIPT_TYPE" },
	{ AT(shared_type), "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE" },
	{ AT(shared_wrapper_type),
	  "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE" },
	{ AT(bytes_type), "type_ByteArray__BYTE_ARRAY_TYPE" },
	{ AT(trusted_bytes_type), "type_ByteArray__BYTE_ARRAY_TYPE" },
	{ AT(trusted_bytes_type), "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE" },
};

/* Leaves the value alone if there is no such symbol. */
static void read_constant(const TallyElf *elf, const char *prefix, const char *name, int *value)
{
	g_autofree char *symbol = g_strconcat(prefix, name, NULL);
	uint64_t address = runtime_find_export(elf, symbol);

	if (address)
		tally_elf_read_address(elf, address, value, sizeof(*value));
}

static bool read_layout(const TallyElf *elf, struct v8_layout *layout)
{
	bool is_whole = true;

	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		read_constant(elf, "v8dbg_", symbols[i].name,
			      G_STRUCT_MEMBER_P(layout, symbols[i].field));
	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		is_whole &= G_STRUCT_MEMBER(int, layout, symbols[i].field) > 0 ||
			    symbols[i].field == AT(shared_wrapper_type) ||
			    symbols[i].field == AT(instructions_start);
	return is_whole;
}

struct runtime_file *v8_recognise(const TallyElf *elf)
{
	struct v8_file v8 = { .file.has_builtins = true };
	int major = 0, minor = 0, pointer_bytes = 0;

	read_constant(elf, "v8dbg_", "TaggedSize", &pointer_bytes);
	if (!pointer_bytes)
		return NULL;
	read_constant(elf, "_ZN2v88internal7Version6", "major_E", &major);
	read_constant(elf, "_ZN2v88internal7Version6", "minor_E", &minor);
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			v8.layout = versions[i];
	if (v8.layout.node)
		snprintf(v8.file.label, sizeof(v8.file.label), "node%d", v8.layout.node);
	else
		snprintf(v8.file.label, sizeof(v8.file.label), "v8-%u.%u", (uint8_t)major,
			 (uint8_t)minor);
	v8.file.is_supported = v8.layout.node && pointer_bytes == 8 && MACHINE == EM_X86_64 &&
			       runtime_is_native(elf) && read_layout(elf, &v8.layout);
	return g_memdup2(&v8, sizeof(v8));
}
