ommat_module(review_page USES admission base journal label media review server similar sources)

# The parts are joined into one module, page.js, so they share its names. The last one starts the page.
set(parts state elements server frame tiles views timeline cursor viewer checks input)
list(TRANSFORM parts REPLACE ".+" "page/script/\\0.js")
list(JOIN parts "," script)
ommat_embed(review_page kReviewHtml=page/page.html kReviewCss=page/page.css kReviewJs=${script})
