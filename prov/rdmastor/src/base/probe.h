/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * USDT probes, which fi_rdmastor(7) lists. Each is one no-op until a tracer
 * takes it, so its arguments should be values that are at hand.
 */
#ifndef RS_BASE_PROBE_H
#define RS_BASE_PROBE_H

#include "config.h"

#ifdef HAVE_SYS_SDT_H
#define SDT_USE_VARIADIC
#include <sys/sdt.h>
#define RS_PROBE(name, ...) STAP_PROBEV(rdmastor, name, __VA_ARGS__)
#else
#define RS_PROBE(name, ...) ((void)0)
#endif

#endif
