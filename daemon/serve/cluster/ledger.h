/*
 * The ids of what a collector has reported, in a file, so that reading the stream again after a
 * restart repeats nothing. It keeps at least the latest LEDGER_KEPT.
 */
#pragma once

#include "base/base.h"

#define LEDGER_KEPT 262144

struct ledger;

/* The directory must stay open. On failure it has told the user why. */
int ledger_open(int directory, struct ledger **ledger);
void ledger_close(struct ledger *ledger);
bool ledger_has(const struct ledger *ledger, uint64_t id);
void ledger_add(struct ledger *ledger, uint64_t id);
