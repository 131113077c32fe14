/* Recognises CPython in a mapped file, and works out where its version keeps things. */
#pragma once

#include "base/base.h"
#include "bpf/python.h"

struct module;

/* False unless it is a version that we know. `runtime` is then an address in the file's terms. */
bool python_layout_read(const struct module *module, struct python_process *process);
