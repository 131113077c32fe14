/* The interface of libgdrapi 2.6. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct gdr *gdr_t;

typedef struct {
	unsigned long h;
} gdr_mh_t;

typedef struct {
	uint64_t va;
	uint64_t mapped_size;
	uint32_t page_size;
	uint64_t tm_cycles;
	uint32_t cycles_per_ms;
	unsigned mapped : 1;
	unsigned wc_mapping : 1;
	int mapping_type;
} gdr_info_t;

gdr_t gdr_open(void);
int gdr_close(gdr_t g);
int gdr_pin_buffer(gdr_t g, unsigned long addr, size_t size, uint64_t p2p_token, uint32_t va_space,
		   gdr_mh_t *handle);
int gdr_pin_buffer_v2(gdr_t g, unsigned long addr, size_t size, uint32_t flags, gdr_mh_t *handle);
int gdr_unpin_buffer(gdr_t g, gdr_mh_t handle);
int gdr_map(gdr_t g, gdr_mh_t handle, void **va, size_t size);
int gdr_map_v2(gdr_t g, gdr_mh_t handle, void **ptr_va, size_t size, int flags);
int gdr_unmap(gdr_t g, gdr_mh_t handle, void *va, size_t size);
int gdr_copy_to_mapping(gdr_mh_t handle, void *map_d_ptr, const void *h_ptr, size_t size);
int gdr_copy_from_mapping(gdr_mh_t handle, void *h_ptr, const void *map_d_ptr, size_t size);
int gdr_get_info(gdr_t g, gdr_mh_t handle, gdr_info_t *info);
int gdr_get_info_v2(gdr_t g, gdr_mh_t handle, gdr_info_t *info);
int gdr_get_callback_flag(gdr_t g, gdr_mh_t handle, int *flag);

/* Only in the stand-in: this thread's next request to the kernel driver fails. */
void standin_gdr_fail(int error);
