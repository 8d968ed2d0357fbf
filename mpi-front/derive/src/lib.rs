//! The macros of `muster-mpi`, which re-exports and documents them.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.

use proc_macro::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, ItemFn, LitInt, Token, parse_macro_input, parse_quote};

/// Implements `Element` for a struct whose fields all implement it.
#[proc_macro_derive(Element)]
pub fn derive_element(item: TokenStream) -> TokenStream {
    element(parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

fn element(mut item: DeriveInput) -> syn::Result<proc_macro2::TokenStream> {
    let Data::Struct(data) = &item.data else {
        let message = "only a struct can be an `Element`: a message may hold any bits";
        return Err(Error::new_spanned(&item.ident, message));
    };
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let members: Vec<_> = data.fields.members().collect();
    for field in &types {
        item.generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(#field: ::muster_mpi::Element));
    }
    let (name, (parameters, arguments, bounds)) = (&item.ident, item.generics.split_for_impl());
    Ok(quote! {
        // SAFETY: any bits are valid in each field, and the layout lists each at its own offset.
        unsafe impl #parameters ::muster_mpi::Element for #name #arguments #bounds {
            const PACKING: ::muster_mpi::internal::Packing = ::muster_mpi::internal::Packing::EMPTY
                #(.then::<#types>(::core::mem::offset_of!(Self, #members)))*;

            fn layout() -> ::muster_mpi::internal::Layout {
                ::muster_mpi::internal::Layout::of_struct::<Self>(&[
                    #((::core::mem::offset_of!(Self, #members), <#types as ::muster_mpi::Element>::layout())),*
                ])
            }
        }
    })
}

/// Makes a test that runs as a job, once for each number of ranks.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let (mut sizes, mut flags) = (None, Vec::new());
    let parser = syn::meta::parser(|argument| {
        if argument.path.is_ident("fault_tolerant") {
            flags.extend(["--with-ft", "ulfm"]);
            return Ok(());
        }
        if !argument.path.is_ident("ranks") {
            return Err(
                argument.error("expected `ranks = 4`, `ranks = [1, 4]` or `fault_tolerant`")
            );
        }
        let value = argument.value()?;
        sizes = Some(if value.peek(syn::token::Bracket) {
            let list;
            syn::bracketed!(list in value);
            Punctuated::<LitInt, Token![,]>::parse_separated_nonempty(&list)?.into_iter().collect()
        } else {
            vec![value.parse()?]
        });
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let sizes = sizes.unwrap_or_else(|| vec![parse_quote!(2)]);
    let mut body: ItemFn = parse_macro_input!(item);
    let (attributes, name) = (std::mem::take(&mut body.attrs), &body.sig.ident);
    quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #body
            let path = ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name));
            ::muster_mpi::internal::test(path, &[#(#sizes),*], &[#(#flags),*], #name);
        }
    }
    .into()
}
