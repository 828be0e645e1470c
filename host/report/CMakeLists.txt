# The page's template becomes a list of bytes that html/document.c includes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/template.html)
file(READ html/template.html template HEX)
string(REGEX REPLACE "(..)" "0x\\1," template "${template}")
file(CONFIGURE OUTPUT template.inc CONTENT "${template}\n")

paribus_part(report
  SOURCES arm_tables.c assumptions.c diagnosis_tables.c effect_tables.c files.c rehearsal.c hdf5_result.c
    heading.c json.c json_diagnostics.c judgement.c layout.c notes.c page.c penalty_words.c phrase.c text.c
    words.c
    controls.c json_controls.c without_controls.c html/controls.c
    html/answer.c html/axis.c html/balance.c html/document.c html/forest.c html/markup.c
    html/methods.c html/overlap.c html/record.c html/robustness.c html/rows.c
    mask/diagnosis.c mask/flow.c mask/mask.c
    cate_rows.c json_learning.c learning_words.c html/variation.c mask/learning.c
    json_curves.c html/curves.c mask/curves.c
  USES pb_result pb_diagnostics pb_saved deps::jansson HDF5::HDF5)
target_include_directories(pb_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
