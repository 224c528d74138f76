//! `#[derive(Plain)]`. Use it through the crate `mpi-lite`.

use proc_macro::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Attribute, Data, DeriveInput, Error, Meta, Token, parse_macro_input};

/// Lets a struct travel as its bytes. It must be `Copy` and `#[repr(C)]`, with only `Plain` fields,
/// no padding and no generic parameters.
#[proc_macro_derive(Plain)]
pub fn derive_plain(input: TokenStream) -> TokenStream {
    let DeriveInput { attrs, ident, generics, data, .. } = parse_macro_input!(input);
    let refuse = |message| Error::new(ident.span(), message).to_compile_error().into();
    let Data::Struct(data) = data else {
        return refuse("only a struct can be `Plain`; send other values with `send_object`");
    };
    if !generics.params.is_empty() {
        return refuse("a generic struct cannot derive `Plain`, since its padding cannot be checked");
    }
    if !attrs.iter().any(fixes_layout) {
        return refuse("add `#[repr(C)]`, so that every rank lays the struct out alike");
    }
    let fields: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let padded = format!("`{ident}` has padding: put its largest fields first, and fill what is left");
    // Sound because the struct consists of its fields' bytes alone, and each field takes any bytes.
    quote! {
        const _: () = ::core::assert!(
            ::core::mem::size_of::<#ident>() == 0 #(+ ::core::mem::size_of::<#fields>())*,
            #padded
        );
        unsafe impl ::mpi_lite::bytemuck::Zeroable for #ident {}
        unsafe impl ::mpi_lite::bytemuck::Pod for #ident where #(#fields: ::mpi_lite::Plain,)* {}
    }
    .into()
}

fn fixes_layout(attribute: &Attribute) -> bool {
    let is_fixed = |hint: &Meta| hint.path().is_ident("C") || hint.path().is_ident("transparent");
    attribute.path().is_ident("repr")
        && attribute
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .is_ok_and(|hints| hints.iter().any(is_fixed))
}
