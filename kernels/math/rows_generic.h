// Included by rows.h once for each precision: PB_REAL is the type, and PB_TYPED adds its suffix.

PB_INLINE PB_REAL PB_TYPED(pb_mean)(pb_family family, PB_REAL predictor) {
  if (family != PB_BINOMIAL) return predictor;
  return PB_TYPED(pb_reciprocal)(1 + PB_TYPED(pb_exp)(-predictor));
}

// 1 / P(the row's own arm), from the log odds of treatment.
PB_INLINE PB_REAL PB_TYPED(pb_inverse)(int arm, PB_REAL predictor) {
  return 1 + PB_TYPED(pb_exp)(arm == PB_TREATED ? -predictor : predictor);
}

// treatment - P(treated)
PB_INLINE PB_REAL PB_TYPED(pb_score_residual)(int arm, PB_REAL inverse) {
  const PB_REAL other_arm = 1 - PB_TYPED(pb_reciprocal)(inverse);
  return arm == PB_TREATED ? other_arm : -other_arm;
}

PB_INLINE void PB_TYPED(pb_terms)(PB_REAL weight, PB_REAL y, PB_REAL inverse, PB_REAL own,
                                  PB_REAL other, PB_REAL terms[PB_TERMS]) {
  const PB_REAL weighted_inverse = weight * inverse;
  terms[PB_TERM_ONE] = weight;
  terms[PB_TERM_Y] = weight * y;
  terms[PB_TERM_INVERSE] = weighted_inverse;
  terms[PB_TERM_INVERSE_Y] = weighted_inverse * y;
  terms[PB_TERM_INVERSE_RESIDUAL] = weighted_inverse * (y - own);
  terms[PB_TERM_OWN] = weight * own;
  terms[PB_TERM_OTHER] = weight * other;
}
