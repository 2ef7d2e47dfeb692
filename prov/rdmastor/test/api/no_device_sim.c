/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The domain of a node with no device: who gets it, its address, and
 * its keys.
 */
#include <arpa/inet.h>
#include <string.h>

#include "bed/rma.h"
#include "fi/objects.h"
#include "sim/sim.h"

/* That of the default route, though it is not the lowest. */
#define HOST SIM_ADDR_NO_RDMA
#define OTHER_HOST "203.0.113.9"

static struct fi_info *named_hints(void)
{
	struct fi_info *hints = bed_rma_hints();

	sim_use_device(SIM_NO_DEVICE);
	bed_set("SHM", "1");
	unsetenv("FI_PROVIDER");
	hints->caps |= FI_REMOTE_COMM;
	hints->fabric_attr->prov_name = strdup("rdmastor");
	return hints;
}

/* Returns what was logged. */
static const char *refusal(const char *node, uint64_t flags,
			   struct fi_info *hints)
{
	struct fi_info *info;
	const char *said;
	int err;

	bed_capture_stderr();
	err = bed_getinfo(node, NULL, flags, hints, &info);
	said = bed_captured_stderr();
	fi_freeinfo(hints);
	cr_assert_eq(err, -FI_ENODATA);
	cr_assert(strstr(said, "no RDMA device found"), "%s", said);
	return said;
}

static bool is_offered(const char *variable, const char *value)
{
	struct fi_info *info = NULL;
	int err;

	setenv(variable, value, 1);
	err = bed_getinfo(NULL, NULL, 0, NULL, &info);
	unsetenv(variable);
	fi_freeinfo(info);
	return !err;
}

static void expect_addr(const void *addr, const char *expected)
{
	union rs_addr copy;

	cr_assert(!rs_addr_set(&copy, addr, SIZE_MAX));
	cr_expect(!strcmp(rs_addr_format(&copy).text, expected), "%s is not %s",
		  rs_addr_format(&copy).text, expected);
}

/* A node with no endpoint. */
static struct bed_node open_domain(struct fi_info *hints)
{
	struct bed_node node = { 0 };

	BED_MUST(bed_getinfo(NULL, NULL, 0, hints, &node.info));
	fi_freeinfo(hints);
	node.fabric = bed_fabric(node.info);
	BED_MUST(fi_domain(node.fabric, node.info, &node.domain, NULL));
	return node;
}

static void close_domain(struct bed_node *node)
{
	BED_MUST(fi_close(&node->domain->fid));
	BED_MUST(fi_close(&node->fabric->fid));
	fi_freeinfo(node->info);
}

/* The memory that a peer would reach with @key. */
static struct iovec reach(const struct bed_node *node, uint64_t key,
			  uint64_t addr, unsigned int access)
{
	const struct rs_rkey_entry *entry = rs_rkey_lookup(
		&rs_fi_object(node->domain, domain)->core.rail.pools, key);

	return entry ? rs_rkey_entry_at(entry, addr, access) :
		       (struct iovec){ 0 };
}

BED_TEST(no_device, both_types_and_families_are_offered, 1)
{
	struct fi_info *hints = named_hints(), *all;
	size_t count = 0;

	hints->ep_attr->type = FI_EP_UNSPEC;
	BED_MUST(bed_getinfo(NULL, NULL, 0, hints, &all));
	for (const struct fi_info *info = all; info;
	     info = info->next, count++) {
		cr_expect_eq(info->ep_attr->type,
			     count < 2 ? FI_EP_RDM : FI_EP_MSG);
		cr_expect_str_eq(info->domain_attr->name, "shm");
		cr_expect(info->caps & FI_REMOTE_COMM);
		cr_expect_eq(info->nic->link_attr->state, FI_LINK_UP);
		expect_addr(info->src_addr,
			    count % 2 ? "[" SIM_ADDR6 "]:0" : HOST ":0");
	}
	cr_expect_eq(count, 4);
	fi_freeinfo(all);
	fi_freeinfo(hints);
}

BED_TEST(no_device, only_a_program_that_names_the_provider_gets_it, 1)
{
	static const char include[] = "OMPI_MCA_mtl_ofi_provider_include";

	fi_freeinfo(named_hints());
	cr_expect(is_offered("FI_PROVIDER", "rdmastor"));
	cr_expect(is_offered("FI_PROVIDER", "tcp,RDMAstor"));
	cr_expect_not(is_offered("FI_PROVIDER", ""));
	cr_expect_not(is_offered("FI_PROVIDER", "^verbs"));
	cr_expect_not(is_offered("FI_PROVIDER", "^tcp,rdmastor"));
	cr_expect_not(is_offered("FI_PROVIDER", "tcp,rdmastor2"));

	/* A login may export it, where other programs run too. */
	cr_expect_not(is_offered(include, "rdmastor"));
	setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
	cr_expect(is_offered(include, "rdmastor"));
	cr_expect_not(is_offered(include, "tcp"));
}

BED_TEST(no_device, each_refusal_says_that_there_is_none, 1)
{
	struct fi_info *hints = named_hints();

	bed_set("SHM", "0");
	cr_expect(strstr(refusal(NULL, 0, hints), "FI_RDMASTOR_SHM=0"));
	cr_expect(strstr(refusal(OTHER_HOST, 0, named_hints()),
			 OTHER_HOST " is on another host"));
	refusal(OTHER_HOST, FI_SOURCE, named_hints());

	hints = named_hints();
	hints->domain_attr->name = strdup("mlx5_0");
	refusal(NULL, 0, hints);

	hints = named_hints();
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	refusal(NULL, 0, hints);
}

BED_TEST(no_device, a_device_that_is_down_is_not_taken_for_none, 1)
{
	struct fi_info *hints = named_hints(), *info;

	sim_use_device(SIM_SOFT_ROCE);
	sim_set_port(false);
	cr_expect_eq(bed_getinfo(NULL, NULL, 0, hints, &info), -FI_ENODATA);
	fi_freeinfo(hints);
}

BED_TEST(no_device, every_address_of_the_host_gives_one_name, 1)
{
	static const char *const hosts[] = { "127.0.1.1", SIM_ADDR_NO_RDMA,
					     SIM_ADDR, OTHER_HOST };
	struct bed_node node = open_domain(named_hints());
	struct fi_av_attr attr = { 0 };

	BED_MUST(fi_av_open(node.domain, &attr, &node.av, NULL));
	for (size_t i = 0; i < BED_COUNT(hosts); i++) {
		bool is_local = strcmp(hosts[i], OTHER_HOST) != 0;
		struct fi_info *hints = named_hints(), *info;
		union rs_addr name;
		size_t len = sizeof(name);
		fi_addr_t addr;

		cr_assert_eq(fi_av_insertsvc(node.av, hosts[i], "7", &addr, 0,
					     NULL),
			     1);
		BED_MUST(fi_av_lookup(node.av, addr, &name, &len));
		expect_addr(&name, is_local ? HOST ":7" : OTHER_HOST ":7");
		if (is_local) {
			BED_MUST(bed_getinfo(hosts[i], "7", 0, hints, &info));
			expect_addr(info->dest_addr, HOST ":7");
			fi_freeinfo(info);
		}
		fi_freeinfo(hints);
	}
	BED_MUST(fi_close(&node.av->fid));
	close_domain(&node);
}

BED_TEST(no_device, a_key_has_its_rights_and_bounds_until_it_is_closed, 2)
{
	struct bed_node node = open_domain(named_hints());
	char *buf = bed_zeros(100);
	uint64_t addr = (uintptr_t)buf, keys[300];

	for (size_t i = 0; i < BED_COUNT(keys); i++) {
		struct fid_mr *mr;

		BED_MUST(fi_mr_reg(node.domain, buf, 100, FI_REMOTE_READ, 0, 0,
				   0, &mr, NULL));
		keys[i] = fi_mr_key(mr);
		cr_assert_leq(keys[i], UINT32_MAX);
		cr_assert_eq(reach(&node, keys[i], addr + 1,
				   RS_ACCESS_REMOTE_READ)
				     .iov_len,
			     99);
		cr_assert_not(
			reach(&node, keys[i], addr, RS_ACCESS_REMOTE_WRITE)
				.iov_len);
		for (size_t old = 0; old < i; old++)
			cr_assert_not(reach(&node, keys[old], addr, 0).iov_len);
		BED_MUST(fi_close(&mr->fid));
	}
	cr_expect_eq(bed_counters(&node).pinned_bytes, 0);
	close_domain(&node);
}

BED_TEST(no_device, scattered_regions_work_with_either_kind_of_key, 1)
{
	char *buf = bed_zeros(300);
	const struct iovec pieces[] = { { buf, 100 }, { buf + 200, 100 } };

	for (int is_chosen = 0; is_chosen < 2; is_chosen++) {
		struct fi_info *hints = named_hints();
		uint64_t second = (is_chosen ? 0 : (uintptr_t)buf) + 100, key;
		struct bed_node node;
		struct fid_mr *mr;

		hints->caps |= is_chosen ? FI_RMA_EVENT : 0;
		node = open_domain(hints);
		BED_MUST(fi_mr_regv(node.domain, pieces, 2, BED_REMOTE, 0, 77,
				    0, &mr, NULL));
		key = fi_mr_key(mr);
		cr_expect(is_chosen ? key == 77 : rs_key_pieces(key) == 2);
		cr_expect_eq(reach(&node, key, second, RS_ACCESS_REMOTE_WRITE)
				     .iov_base,
			     buf + 200);
		BED_MUST(fi_close(&mr->fid));
		cr_expect_not(reach(&node, key, second, 0).iov_len);
		close_domain(&node);
	}
}

static int try_to_register(struct bed_node *node, void *buf, size_t len,
			   uint64_t access)
{
	struct fid_mr *mr;
	int err = fi_mr_reg(node->domain, buf, len, access, 0, 0, 0, &mr, NULL);

	if (!err) {
		cr_expect_null(((struct rs_region *)fi_mr_desc(mr))->local_mr);
		BED_MUST(fi_close(&mr->fid));
	}
	return err;
}

BED_TEST(no_device, memory_that_a_copy_would_crash_on_is_refused, 1)
{
	struct bed_node node = open_domain(named_hints());
	char *pages = bed_pages(3, MAP_PRIVATE);

	cr_assert(!mprotect(pages + PAGE, PAGE, PROT_READ));
	cr_expect_eq(try_to_register(&node, pages, 3 * PAGE, FI_SEND), 0);
	cr_expect_eq(try_to_register(&node, pages, 3 * PAGE, FI_REMOTE_READ),
		     0);
	cr_expect_eq(try_to_register(&node, pages, PAGE, BED_REMOTE), 0);
	cr_expect_eq(try_to_register(&node, pages, PAGE + 1, BED_REMOTE),
		     -FI_EFAULT);
	cr_assert(!mprotect(pages + PAGE, PAGE, PROT_NONE));
	cr_expect_eq(try_to_register(&node, pages, 3 * PAGE, FI_REMOTE_READ),
		     -FI_EFAULT);
	cr_assert(!munmap(pages + PAGE, PAGE));
	cr_expect_eq(try_to_register(&node, pages, 3 * PAGE, FI_REMOTE_READ),
		     -FI_EFAULT);
	close_domain(&node);
}

BED_TEST(no_device, windows_and_every_way_of_mapping_work, 1)
{
	struct bed_node node = open_domain(named_hints());
	const struct fi_rdmastor_pool_ops *pools = bed_pools(&node);
	struct fi_rdmastor_window *window;
	struct fi_rma_iov chunk;
	void *pages[3];

	BED_MUST(pools->alloc_pages(node.domain, pages, 3));
	BED_MUST(pools->grant(node.domain, pages[0], 8, BED_REMOTE, &window));
	chunk = window->chunk;
	cr_expect_eq(reach(&node, chunk.key, chunk.addr, 0).iov_len, 8);
	BED_MUST(pools->revoke(window));
	cr_expect_not(reach(&node, chunk.key, chunk.addr, 0).iov_len);

	for (uint64_t way = 0; way <= FI_RDMASTOR_WAY_CHUNKS; way++) {
		const struct iovec pieces[] = { { pages[2], PAGE },
						{ pages[0], PAGE } };
		const struct fi_rdmastor_map_attr attr = {
			sizeof(attr),
			pieces,
			way == FI_RDMASTOR_WAY_MERGE ? 1 : 2,
			BED_REMOTE,
			2,
			way
		};
		struct fi_rdmastor_mapping *mapping;

		BED_MUST(pools->map(node.domain, &attr, &mapping));
		chunk = mapping->chunks[0];
		bed_fill(reach(&node, chunk.key, chunk.addr,
			       RS_ACCESS_REMOTE_WRITE)
				 .iov_base,
			 PAGE, way);
		BED_MUST(pools->release(mapping));
		bed_check(pages[2], PAGE, way);
		cr_expect_not(reach(&node, chunk.key, chunk.addr, 0).iov_len);
	}
	BED_MUST(pools->free_pages(node.domain, pages, 3));
	close_domain(&node);
}
