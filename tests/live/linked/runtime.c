/* Linked with NVIDIA's static cudart, which finds the driver by dlopen and cuGetProcAddress. */
#include <stdio.h>

int cudaMalloc(void **pointer, size_t size);

int main(void)
{
	void *pointer;

	printf("cudaMalloc: %d\n", cudaMalloc(&pointer, 4096));
	return 0;
}
