#pragma once

enum runtime_id { RUNTIME_JIT_MAP, RUNTIME_PYTHON, RUNTIMES };
