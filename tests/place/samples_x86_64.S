/* What compilers seldom write, and placement must still get right. Names are as in samples.c. */
	.macro function name
	.globl \name
	.type \name, @function
\name:	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.text
/* The form of NVIDIA's driver 595. */
	function whole_branch_first
	endbr64
	cmp $1, %rdi
	je 2f
	push %rbp
	mov %rsp, %rbp
	sub $16, %rsp
	call *outside@GOTPCREL(%rip)
	test %eax, %eax
	jne 1f
	leave
	ret
1:	mov %eax, -4(%rbp)
	xor %edi, %edi
	call outside@PLT
	mov -4(%rbp), %eax
	leave
	ret
2:	mov $4, %eax
	ret
	end whole_branch_first

	function whole_loop_first
	mov $3, %eax
1:	dec %eax
	jne 1b
	test %rdi, %rdi
	je 2f
	mov %esi, %eax
2:	ret
	end whole_loop_first

	function whole_moves_and_spills
	mov %rdi, -8(%rsp)
	movq %rsi, %xmm0
	movq %rdx, %xmm1
	punpcklqdq %xmm1, %xmm0
	movups %xmm0, -32(%rsp)
	lea 40(%rcx), %r10
	xor %edi, %edi
	xor %esi, %esi
	xor %edx, %edx
	xor %ecx, %ecx
	nop
	mov %r10, %rax
	ret
	end whole_moves_and_spills

	function whole_selects_by_old_flags
	mov $7, %eax
	cmp %rsi, %rdi
	je 1f
	mov $9, %edx
	cmovb %edx, %eax
1:	ret
	end whole_selects_by_old_flags

	function whole_selects_by_register
	nop
	mov %rdi, %rax
	neg %rax
	sbb %eax, %eax
	and $-22, %eax
	ret
	end whole_selects_by_register

	function whole_sets_low_byte
	nop
	test $4, %dil
	setne %al
	movzbl %al, %eax
	ret
	end whole_sets_low_byte

	function whole_realigns_stack
	push %rbp
	mov %rsp, %rbp
	and $-64, %rsp
	mov %edi, (%rsp)
	test %edi, %edi
	js 1f
	mov (%rsp), %eax
	leave
	ret
1:	jmp cold_part
	end whole_realigns_stack

cold_part:
	.cfi_startproc
	mov $-1, %eax
	leave
	ret
	.cfi_endproc

	function conditional_tail_jump
	test %rdi, %rdi
	jne outside@PLT
	xor %eax, %eax
	ret
	end conditional_tail_jump

	function overwrites_stack_argument
	movq $0, 16(%rsp)
	jmp whole_sets_low_byte@PLT
	end overwrites_stack_argument

	function exchanges
	xchg %rdi, %rsi
	mov $0, %dh
	nop
	mov %rdi, %rax
	mov $1, %ah
	ret
	end exchanges

	.macro switch_to_return name, index
	function \name
	cmp $2, %edi
	ja 2f
	\index
	lea 3f(%rip), %rdx
	movslq (%rdx, %rdi, 4), %rax
	nop
	add %rdx, %rax
	jmp *%rax
1:	mov $1, %eax
	ret
2:	mov $2, %eax
	ret
	.section .rodata
3:	.long 1b - 3b, 2b - 3b, 1b - 3b
	.text
	end \name
	.endm

	switch_to_return whole_table_to_return, "mov %edi, %edi"
	switch_to_return table_by_computed_index, "and $1, %edi"

/* One case would be the bytes `eb 00`, a jump, inside the mov. */
	function table_into_instruction
	cmp $0, %edi
	ja 1f
	mov %edi, %edi
	lea 3f(%rip), %rdx
	movslq (%rdx, %rdi, 4), %rax
	add %rdx, %rax
	jmp *%rax
1:	mov $0xc300eb, %eax
	ret
	.section .rodata
3:	.long 1b + 1 - 3b
	.text
	end table_into_instruction

	function dies_before_epilogue
	test %rdi, %rdi
	jne 1f
	call die
1:	xor %eax, %eax
	ret
	end dies_before_epilogue

die:	.cfi_startproc
	call abort@PLT
	.cfi_endproc

	function nothing_emulated
	pushq $1
	nopl 0(%rax)
	pop %rax
	ret
	end nothing_emulated

	.section .note.GNU-stack, "", @progbits
