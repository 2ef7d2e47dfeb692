/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Ranges of addresses, and insertions and registrations that report events. */
#include <arpa/inet.h>
#include <string.h>

#include "base/addr.h"
#include "bed/events.h"
#include "bed/rma.h"

static struct bed_node *a;

static void assert_holds(struct fid_av *av, fi_addr_t addr, const char *text)
{
	struct sockaddr_storage name;
	size_t len = sizeof(name);
	char found[100];

	BED_MUST(fi_av_lookup(av, addr, &name, &len));
	cr_assert_eq(len, a->info->src_addrlen);
	len = sizeof(found);
	cr_assert_eq(fi_av_straddr(av, &name, found, &len), found);
	cr_assert_str_eq(strstr(found, "//") + 2, text);
}

/* Inserting sends nothing, so these need not exist. */
BED_TEST(vectors, a_range_is_inserted_node_by_node, 1)
{
	fi_addr_t addrs[4];

	a = bed_open(.av_type = FI_AV_TABLE);
	cr_assert_eq(fi_av_insertsym(a->av, "192.0.2.255", 2, "5000", 2, addrs,
				     0, NULL),
		     4);
	assert_holds(a->av, addrs[0], "192.0.2.255:5000");
	assert_holds(a->av, addrs[1], "192.0.2.255:5001");
	assert_holds(a->av, addrs[2], "192.0.3.0:5000");
	assert_holds(a->av, addrs[3], "192.0.3.0:5001");
	cr_assert_eq(fi_av_insertsym(a->av, "192.0.2.9", 1, "7", 100, NULL,
				     FI_MORE, NULL),
		     100);
	assert_holds(a->av, 103, "192.0.2.9:106");
	cr_expect_eq(fi_av_insertsym(a->av, "192.0.2.9", 0, "7", 1, NULL, 0,
				     NULL),
		     0);
	/* Ports do not wrap round. */
	cr_expect_leq(fi_av_insertsym(a->av, "192.0.2.8", 1, "65535", 3, addrs,
				      0, NULL),
		      1);
	cr_expect_lt(fi_av_insertsym(a->av, "192.0.2.7", SIZE_MAX / 2 + 2, "7",
				     2, addrs, 0, NULL),
		     0);
	cr_expect_lt(fi_av_insertsym(a->av, NULL, 1, "7", 1, addrs, 0, NULL),
		     0);

	a = bed_open(.host = world_addr6());
	cr_assert_eq(fi_av_insertsym(a->av, "2001:db8::ffff", 2, "5000", 1,
				     addrs, 0, NULL),
		     2);
	assert_holds(a->av, addrs[1], "[2001:db8::1:0]:5000");
}

BED_TEST(vectors, a_number_that_is_too_large_does_not_wrap_round, 1)
{
	static const char *const ports[] = { "65536", "70000", " +70000",
					     "4294967303" };
	struct fi_info *info;
	fi_addr_t addrs[3];

	a = bed_open();
	for (size_t i = 0; i < BED_COUNT(ports); i++) {
		cr_expect_eq(fi_av_insertsvc(a->av, "192.0.2.8", ports[i],
					     addrs, 0, NULL),
			     0, "'%s' passed", ports[i]);
		cr_expect_eq(bed_getinfo(world_addr(), ports[i], FI_SOURCE,
					 NULL, &info),
			     -FI_ENODATA, "'%s' passed", ports[i]);
	}
	/* Wrapped round, this would be an address, so no resolver is asked. */
	cr_expect_neq(rs_addr_resolve_nth(&(struct rs_addrs){ 0 },
					  "192.0.2.18446744073709551615", 2,
					  "7", 0, AF_INET),
		      0);
}

/* The second of the three cannot be inserted. */
static struct sockaddr_in *three_names(void)
{
	struct sockaddr_in *names = bed_zeros(3 * sizeof(*names));

	for (uint16_t i = 0; i < 3; i += 2)
		names[i] = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(5000 + i),
			.sin_addr.s_addr = inet_addr("192.0.2.9"),
		};
	return names;
}

BED_TEST(vectors, a_table_reuses_its_lowest_number_and_explains_failures, 1)
{
	int errors[3] = { -1, -1, -1 };
	fi_addr_t addrs[3];
	size_t len = 4;
	char *cut = bed_zeros(len);

	a = bed_open(.av_type = FI_AV_TABLE);
	cr_assert_eq(fi_av_insert(a->av, three_names(), 3, addrs, FI_SYNC_ERR,
				  errors),
		     2);
	cr_assert(!errors[0] && errors[1] > 0 && !errors[2]);
	cr_assert(addrs[0] == 0 && addrs[1] == FI_ADDR_NOTAVAIL &&
		  addrs[2] == 1);
	BED_MUST(fi_av_lookup(a->av, 0, cut, &len));
	cr_assert(len == sizeof(struct sockaddr_in) &&
		  !memcmp(cut, three_names(), 4));

	BED_MUST(fi_av_remove(a->av, addrs, 1, 0));
	cr_assert_lt(fi_av_remove(a->av, addrs, 1, 0), 0);
	cr_assert_eq(fi_av_insertsvc(a->av, "192.0.2.8", "9", addrs, 0, NULL),
		     1);
	cr_assert_eq(addrs[0], 0);
	assert_holds(a->av, 0, "192.0.2.8:9");
	assert_holds(a->av, 1, "192.0.2.9:5002");
}

static void await_completion(uint32_t type, struct fid *fid, void *context,
			     uint64_t *data)
{
	struct fi_eq_entry entry;

	bed_await_event(a, type, &entry, sizeof(entry));
	cr_assert(entry.fid == fid && entry.context == context);
	cr_assert(!data || entry.data == *data);
}

static void await_insertion(struct fid_av *av, void *context, uint64_t count)
{
	await_completion(FI_AV_COMPLETE, &av->fid, context, &count);
}

static void assert_no_event(void)
{
	struct fi_eq_entry entry;
	uint32_t type;

	cr_assert_eq(fi_eq_read(a->eq, &type, &entry, sizeof(entry), 0),
		     -FI_EAGAIN);
}

BED_TEST(vectors, with_events_each_failure_precedes_the_one_completion, 1)
{
	struct fi_av_attr attr = { .type = FI_AV_MAP, .flags = FI_EVENT };
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry;
	fi_addr_t addrs[3];
	struct fid_av *av;
	uint32_t type;

	a = bed_open();
	BED_MUST(fi_av_open(a->domain, &attr, &av, NULL));
	bed_keep(a, &av->fid);
	cr_assert_eq(fi_av_insert(av, three_names(), 1, addrs, 0, NULL),
		     -FI_ENOEQ);
	cr_expect_lt(fi_av_bind(av, &a->cq->fid, 0), 0);
	BED_MUST(fi_av_bind(av, &bed_eq(a)->fid, 0));
	cr_assert_eq(fi_close(&a->eq->fid), -FI_EBUSY);

	BED_MUST(fi_av_insert(av, three_names(), 3, addrs, 0, &attr));
	BED_UNTIL(fi_eq_read(a->eq, &type, &entry, sizeof(entry), 0) ==
		  -FI_EAVAIL);
	cr_assert_eq(fi_eq_readerr(a->eq, &error, 0), sizeof(error));
	cr_assert(error.fid == &av->fid && error.context == &attr);
	cr_assert(error.data == 1 && error.err > 0);
	await_insertion(av, &attr, 2);
	cr_assert_eq(addrs[1], FI_ADDR_NOTAVAIL);
	assert_holds(av, addrs[2], "192.0.2.9:5002");

	BED_MUST(fi_av_insert(av, NULL, 0, NULL, 0, &error));
	await_insertion(av, &error, 0);
	BED_MUST(fi_av_insertsvc(av, "192.0.2.8", "9", addrs, 0, &entry));
	await_insertion(av, &entry, 1);
	BED_MUST(fi_av_insertsym(av, "192.0.2.1", 3, "9", 1, addrs, 0, &type));
	await_insertion(av, &type, 3);
	assert_no_event();
}

BED_TEST(vectors, a_registration_reports_an_event_only_if_it_succeeds, 3)
{
	struct bed_node *peer = bed_open_rma();
	char *buf = bed_pattern(PAGE, 1);
	struct fid_mr *mr;

	a = bed_open_rma();
	BED_MUST(fi_domain_bind(peer->domain, &bed_eq(peer)->fid, 0));
	cr_expect_lt(fi_domain_bind(a->domain, &a->cq->fid, FI_REG_MR), 0);
	BED_MUST(fi_domain_bind(a->domain, &bed_eq(a)->fid, FI_REG_MR));
	cr_assert_eq(fi_close(&a->eq->fid), -FI_EBUSY);

	cr_assert_lt(fi_mr_reg(a->domain, NULL, 1, BED_REMOTE, 0, 0, 0, &mr,
			       buf),
		     0);
	BED_MUST(
		fi_mr_reg(a->domain, buf, PAGE, BED_REMOTE, 0, 0, 0, &mr, buf));
	bed_keep(a, &mr->fid);
	await_completion(FI_MR_COMPLETE, &mr->fid, buf, NULL);
	assert_no_event();
	bed_check_remote(peer, a,
			 &(struct fi_rma_iov){ (uintptr_t)buf, PAGE,
					       fi_mr_key(mr) },
			 1, 1);

	a = peer;
	bed_register(a, buf, PAGE, BED_REMOTE);
	assert_no_event();
}
