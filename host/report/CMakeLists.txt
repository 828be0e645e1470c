# The page's template becomes a list of bytes that html/document.c includes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/template.html)
file(READ html/template.html template HEX)
string(REGEX REPLACE "(..)" "0x\\1," template "${template}")
file(CONFIGURE OUTPUT template.inc CONTENT "${template}\n")

paribus_part(report
  SOURCES assumptions.c cate_rows.c controls.c files.c gate.c hdf5_result.c judgement.c
    learning_words.c notes.c page.c penalty_words.c phrase.c rehearsal.c without_controls.c words.c
    html/answer.c html/axis.c html/balance.c html/controls.c html/curves.c html/document.c
    html/forest.c html/markup.c html/methods.c html/overlap.c html/record.c html/robustness.c
    html/rows.c html/variation.c html/views.c
    json/controls.c json/curves.c json/diagnostics.c json/document.c json/learning.c
    mask/curves.c mask/diagnosis.c mask/flow.c mask/learning.c mask/mask.c
    terminal/arms.c terminal/controls.c terminal/diagnostics.c terminal/document.c
    terminal/effects.c terminal/heading.c terminal/individuals.c terminal/layout.c
  USES pb_result pb_diagnostics pb_saved deps::jansson HDF5::HDF5)
target_include_directories(pb_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
